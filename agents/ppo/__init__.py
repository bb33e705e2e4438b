"""IPPO and MAPPO (Yu et al. 2022). Neither training nor inference needs torch."""
