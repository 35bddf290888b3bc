"""The workbench. Pages are drawn here; a form is sent as JSON and answered with where to go next."""

from chidu.server.web import (
    accounts,
    api_docs,
    assets,
    cases,
    comparing,
    datasets,
    home,
    monitoring,
    review,
    runs,
    traces,
    uploading,
)

_MODULES = accounts, api_docs, assets, cases, comparing, datasets, home, monitoring, review, runs, traces, uploading
ROUTERS = [module.router for module in _MODULES]
