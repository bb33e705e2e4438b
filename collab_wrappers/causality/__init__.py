"""`ccm` on general time series: embedding selection, lags and tests. See `docs/ccm.md`."""
