"""Where jobs run: in this thread, in processes, on an executor or on Dask."""
