"""The rules, the state and the simulation. They do not depend on recording or CCM."""
