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
            runs = [(experiment, *store.experiments.state(experiment)) for experiment in store.experiments.all()]
    if as_json:
        states = [describe_experiment(it) | {"finished": done.finished, "state": state} for it, state, done in runs]
        print_json({"experiments": states})
    else:
        print_document(experiment_list([(it, state) for it, state, _ in runs], choose_language(lang)))
