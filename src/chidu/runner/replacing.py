"""When a run that was made with --replace takes the place of the stored one."""

import shlex

from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment
from chidu.core.language import Phrase
from chidu.store import Store
from chidu.store.replacing import draft_name

_NOT_YET = Phrase(
    "This run has not replaced {name!r}, because some of its scores are missing or failed. Run again "
    "under the name {quoted}.",
    "这次运行有评分缺失或失败，因此尚未替换 {name!r}。请用名称 {quoted} 再次运行。",
)


def name_to_store_under(store: Store, name: str, replace: bool) -> str:
    """A draft's, where there is something to lose, or a draft to go on with."""
    if replace:
        old = store.experiments.find(name)
        return draft_name(name) if old and store.experiments.progress(old).trials else name
    return draft_name(name) if store.experiments.find(draft_name(name)) else name


def settle(store: Store, draft: Experiment, name: str) -> Experiment:
    """The draft under its real name, unless that would lose answers or scores.

    Raises if the app failed on every call, or on most of them where it did not in the stored run.
    """
    experiments, note = store.experiments, _NOT_YET.fill(name=name, quoted=shlex.quote(name))
    draft = draft.model_copy(update={"notes": tuple(it for it in draft.notes if it != note)})
    new, stored = experiments.progress(draft), experiments.find(name)
    if stored and (old := experiments.progress(stored)):
        if new.trials == new.app_errors == draft.planned_trials and old.trials > old.app_errors:
            error = next(slot.trial.error for slot in experiments.slots(draft) if slot.trial)
            experiments.discard(draft)
            raise ChiduError(f"Every call to the app failed, so the run {name!r} stays as it was. {error!s:.500}")
        if 2 * new.app_errors > draft.planned_trials and 2 * old.app_errors <= old.trials:
            raise ChiduError(
                f"{new.app_errors} of {new.trials} calls to the app failed, so the run {name!r} stays as it was. "
                f"The new one is {draft.name!r}. To go on, run again with --name {shlex.quote(name)} --retry-errors."
            )
        if new.missing_scores or new.failed_scores > old.failed_scores + old.missing_scores:
            experiments.update(draft := draft.model_copy(update={"notes": (*draft.notes, note)}))
            return draft
    return experiments.swap(draft, name)
