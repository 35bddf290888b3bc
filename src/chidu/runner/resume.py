"""Resume or replace a run whose name is taken."""

import shlex

from chidu.config import RunConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.run import RunInfo, shown_params
from chidu.runner.plan import RunPlan
from chidu.store import Store
from chidu.store.runs import draft_name
from chidu.targets.identity import TargetChange, is_remote

WAYS_FORWARD = Phrase(
    "Choose another --name, or pass --replace to replace it.", "请换一个 --name，或加 --replace 替换它。"
)
_NOTHING_TO_RESUME = Phrase(
    "There is no run named {name!r} to resume. `chidu list` shows what is stored.",
    "没有名为 {name!r} 的运行可以续跑。`chidu list` 可列出已保存的运行。",
)
_NAMES_A_SWEEP = Phrase(
    "{name!r} is the name of a sweep. Choose another --name, or go on with `chidu sweep`.",
    "{name!r} 是一次扫参的名称。请换一个 --name，或用 `chidu sweep` 续跑。",
)
_FINISHED = Phrase("The run {name!r} has already finished. {ways}{retry}", "运行 {name!r} 已经完成。{ways}{retry}")
_RETRY = Phrase(
    " --retry-errors would call the app again for its {count} error(s).",
    "加 --retry-errors 可重新调用出错的 {count} 个用例。",
)
_OTHER_JUDGE = Phrase(
    "{name!r} cannot be resumed: its judge ({judge}) or the judge's settings differ. "
    "`chidu rescore` judges stored answers anew. Otherwise: {ways}",
    "{name!r} 无法续跑：评判器（{judge}）或其设置变了。`chidu rescore` 可以重新评判已保存的回答。否则，{ways}",
)
_CHANGED = Phrase("{name!r} cannot be resumed: {change}. {ways}", "{name!r} 无法续跑：{change}。{ways}")
_MAY_HAVE_CHANGED = Phrase(
    "{name!r} is unfinished, but {change}. If the app is the same, pass --resume. Otherwise: {ways}",
    "{name!r} 尚未完成，但{change}。如果应用没有变，请加 --resume。否则，{ways}",
)
_MOVED = Phrase(
    "The judge was reached first at {before} and then at {after}. chidu takes them for the same model.",
    "评判器先后使用了 {before} 和 {after} 两个地址，chidu 视其为同一模型。",
)

_NOT_YET = Phrase(
    "This run has not replaced {name!r}, because some of its scores are missing or failed. Run again "
    "under the name {quoted}.",
    "这次运行有评分缺失或失败，因此尚未替换 {name!r}。请用名称 {quoted} 再次运行。",
)


def new_or_resumed(store: Store, wanted: RunInfo, plan: RunPlan, config: RunConfig) -> tuple[RunInfo, RunInfo | None]:
    """The run to work on, and its stored form if it is resumed. Raises if the name is taken by a different run."""
    name = name_to_store_under(store, wanted.name, config.replace)
    if not store.runs.find(wanted.name) and store.sweeps.runs_of(wanted.name):
        raise ChiduError(_NAMES_A_SWEEP.fill(name=wanted.name))
    if config.replace or not (stored := store.runs.find(name)):
        if config.resume:
            raise ChiduError(_NOTHING_TO_RESUME.fill(name=name))
        return wanted.model_copy(update={"name": name}), None
    progress, said = store.runs.progress(stored), {"name": name, "ways": WAYS_FORWARD}
    if progress.finished and not (config.retry_errors and progress.app_errors):
        raise ChiduError(
            _FINISHED.fill(**said, retry=_RETRY.fill(count=progress.app_errors) if progress.app_errors else "")
        )
    return resumed(store, name, stored, wanted, plan, config, store.runs.last_saved(stored)), stored


def resumed(
    store: Store, name: str, stored: RunInfo, wanted: RunInfo, plan: RunPlan, config: RunConfig, last_saved: float
) -> RunInfo:
    """The stored run as it goes on. Raises if anything that shapes its answers or scores has changed, or may have."""
    said = {"name": name, "ways": WAYS_FORWARD}
    # Until it has given a verdict the judge may still be corrected, as after a misspelt model.
    judged = store.runs.has_verdicts(stored)
    if judged and stored.judge.fingerprint != wanted.judge.fingerprint:
        raise ChiduError(_OTHER_JUDGE.fill(**said, judge=stored.judge.name))
    change, updates = _change(stored, wanted), plan.identities
    if not store.runs.progress(stored).trials and stored.target and is_remote(stored.target.name):
        # Until it has given an answer a URL target may still be corrected too, as after a wrong port or key.
        updates |= {"target": wanted.target, "git_commit": wanted.git_commit}
    elif not change and plan.project and stored.target and wanted.target:
        change = plan.project.change_since(stored.target, wanted.target, last_saved)
    if change and (change.certain or not config.resume):
        raise ChiduError((_CHANGED if change.certain else _MAY_HAVE_CHANGED).fill(**said, change=change.description))
    before, after = stored.judge.endpoint, wanted.judge.endpoint
    moved = [_MOVED.fill(before=before, after=after)] if judged and before != after else []
    updates["simulator"] = wanted.simulator
    updates["sweep"] = stored.sweep and stored.sweep.model_copy(update={"stopped": False})
    return stored.model_copy(update=updates | {"notes": (*stored.notes, *moved)})


def _change(stored: RunInfo, wanted: RunInfo) -> TargetChange | None:
    names, data, repeats = ", ".join(metric.name for metric in stored.metrics), stored.dataset, stored.repeats
    before, after = ({metric.name: metric for metric in it.metrics} for it in (stored, wanted))
    params = ", ".join(f"{name}={text}" for name, text in shown_params(stored).items()) or "-"
    differences = {
        Phrase(f"the data differs from {data}", f"数据与 {data} 不同"): data.digest != wanted.dataset.digest,
        Phrase(f"its parameters were {params}", f"它当时的参数是 {params}"): digest(stored.params)
        != digest(wanted.params),
        Phrase(f"it had {repeats} repeat(s)", f"原来的重复次数是 {repeats}"): repeats != wanted.repeats,
        Phrase(
            f"its metrics ({names}), their code or their pass marks differ", f"指标（{names}）、指标代码或及格线变了"
        ): before != after,
        Phrase("one has a target and the other has none", "一次指定了应用，另一次没有"): (
            bool(stored.target) != bool(wanted.target)
        ),
        Phrase(f"--max-turns was {stored.max_turns}", f"--max-turns 原来是 {stored.max_turns}"): stored.max_turns
        != wanted.max_turns,
        Phrase("--system-prompt differs", "--system-prompt 变了"): stored.system_prompt != wanted.system_prompt,
        Phrase("its answers come from another run", "回答来自另一次运行"): stored.answers_from != wanted.answers_from,
    }
    return next((TargetChange(True, text) for text, differs in differences.items() if differs), None)


def name_to_store_under(store: Store, name: str, replace: bool) -> str:
    """Return the name to store a run under: a draft name if it replaces stored trials or resumes a draft."""
    if replace:
        old = store.runs.find(name)
        return draft_name(name) if old and store.runs.progress(old).trials else name
    return draft_name(name) if store.runs.find(draft_name(name)) else name


def settle(store: Store, draft: RunInfo, name: str) -> RunInfo:
    """Give a finished draft its real name, unless that would lose answers or scores.

    Raises if the app failed on every call, or on most of them where it did not in the stored run.
    """
    runs, note = store.runs, _NOT_YET.fill(name=name, quoted=shlex.quote(name))
    draft = draft.model_copy(update={"notes": tuple(it for it in draft.notes if it != note)})
    new, stored = runs.progress(draft), runs.find(name)
    if stored and (old := runs.progress(stored)):
        if new.trials == new.app_errors == draft.planned_trials and old.trials > old.app_errors:
            error = next(record.trial.error for record in runs.trial_records(draft) if record.trial)
            runs.discard(draft)
            raise ChiduError(
                Phrase(
                    f"Every call to the app failed, so the run {name!r} stays as it was. {error!s:.500}",
                    f"对应用的调用全部失败，因此运行 {name!r} 保持原样。{error!s:.500}",
                )
            )
        if 2 * new.app_errors > draft.planned_trials and 2 * old.app_errors <= old.trials:
            raise ChiduError(
                Phrase(
                    f"{new.app_errors} of {new.trials} calls to the app failed, so the run {name!r} stays as it was. "
                    f"The new one is {draft.name!r}. "
                    f"To go on, run again with --name {shlex.quote(name)} --retry-errors.",
                    f"对应用的 {new.trials} 次调用中有 {new.app_errors} 次失败，因此运行 {name!r} 保持原样。"
                    f"新的运行是 {draft.name!r}。"
                    f"加 --name {shlex.quote(name)} --retry-errors 再次运行即可续跑。",
                )
            )
        if new.missing_scores or new.failed_scores > old.failed_scores + old.missing_scores:
            runs.update(draft := draft.model_copy(update={"notes": (*draft.notes, note)}))
            return draft
    return runs.swap(draft, name)
