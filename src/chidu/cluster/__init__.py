"""The executor for a dask.distributed cluster. Schedulers import this package too, so it loads nothing up front."""
