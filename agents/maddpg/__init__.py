"""MADDPG (Lowe et al. 2017). Inference needs only NumPy; `agents.maddpg.trainer` needs torch."""
