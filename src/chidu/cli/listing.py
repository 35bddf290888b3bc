"""chidu list"""

from chidu.cli import options
from chidu.cli.output import print_document, print_json


def list_experiments(db: options.Db = None, lang: options.Lang = None, as_json: options.AsJson = False) -> None:
    """List stored runs, newest first."""
    from chidu.report.listing_view import experiment_list
    from chidu.report.locale import choose_language
    from chidu.report.records import describe_experiment
    from chidu.store import Store

    runs = []
    if Store.exists(db):
        with Store(db) as store:
            runs = [(experiment, store.experiments.progress(experiment)) for experiment in store.experiments.all()]
    if as_json:
        print_json(
            {"experiments": [describe_experiment(it) | {"finished": progress.finished} for it, progress in runs]}
        )
    else:
        print_document(experiment_list(runs, choose_language(lang)))
