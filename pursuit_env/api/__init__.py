"""The PettingZoo, Gymnasium and array interfaces to the simulation."""
