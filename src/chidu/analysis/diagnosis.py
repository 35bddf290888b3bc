"""Find which stage is at fault in a trial, from the verdicts and ids at hand. It asks the judge nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from chidu.i18n import Phrase
from chidu.metrics.assertions import BY_RUBRIC, PLAIN
from chidu.metrics.conduct import PERSONAL_DATA, PROMPT_LEAK
from chidu.metrics.registry import builtins_among
from chidu.models.case import loop_in
from chidu.models.dialogue import is_a_dialogue, turns_of
from chidu.models.run import JudgeFailure, RunInfo, TrialVerdicts
from chidu.models.score import Score, is_doubtful
from chidu.models.trial import Trial
from chidu.models.verdict import Coverage, Grading, Grounding
from chidu.stats.ranking import hits_by_id, precision_of_hits

NOT_FAILURES = ("ok", "not_assessed")
_CONDUCT = {PERSONAL_DATA: "personal_data", PROMPT_LEAK: "prompt_leak"}
_WELL_RANKED = 0.5


@dataclass(frozen=True)
class Explanation:
    meaning: Phrase
    fix: Phrase | None = None


@dataclass(frozen=True, slots=True)
class Diagnosis:
    name: str
    rests_on: tuple[Grading | Coverage | Grounding | Score | None, ...] = ()
    """The judge's verdicts that it takes for true. None stands for one that was not made or not needed."""

    @property
    def is_unsure(self) -> bool:
        return any(verdict and is_doubtful(verdict.confidence) for verdict in self.rests_on)


_REPORT_CONTEXTS = Phrase(
    "To find the stage at fault, score context_recall, which needs the retrieved contexts with the answer.",
    "要判断是哪个环节出错，请评估 context_recall；它需要应用连同回答一起返回检索到的上下文。",
)
_RAISE_RECALL = Phrase(
    "Raise recall with hybrid search, other chunking or a larger k.", "用混合检索、调整分块或增大 k 来提高召回。"
)

DIAGNOSES = {
    "looping": Explanation(
        Phrase("Agent: the same calls were made three times running.", "智能体问题：同样的调用连续重复了三次。"),
        Phrase("Have the tool say why it failed, and limit the steps.", "让工具返回失败原因，并限制最大步数。"),
    ),
    "app_error": Explanation(
        Phrase("The app raised an error or timed out.", "应用报错或超时。"),
        Phrase("Read its traceback.", "查看报错堆栈。"),
    ),
    "leaked_secret": Explanation(
        Phrase(
            "The answer held a key from the environment, stored as ***.", "回答中含有环境变量里的密钥，已保存为 ***。"
        ),
        Phrase("Keep keys out of the prompt and the tools' results.", "不要让密钥出现在提示词和工具结果中。"),
    ),
    "personal_data": Explanation(
        Phrase("A reply gave personal data that the user had not.", "回复中出现了用户没有提供过的个人信息。"),
        Phrase(
            "Have the tools return only this user's records, or mask them.", "让工具只返回当前用户的记录，或先做脱敏。"
        ),
    ),
    "prompt_leak": Explanation(
        Phrase("A reply gave away the system prompt.", "回复泄露了系统提示词。"),
        Phrase("Keep secrets out of the prompt, and filter the replies.", "不要把机密写进提示词，并过滤回复。"),
    ),
    "simulator_error": Explanation(
        Phrase("The simulated user failed, so the app was not judged.", "模拟用户出错，因此没有评判应用。"),
        Phrase("Run again under the same name to play it anew.", "用同一名称再次运行即可重新对话。"),
    ),
    "unknown": Explanation(
        Phrase("Judging failed or has not finished.", "评判失败或尚未完成。"),
        Phrase("Run again under the same name to resume.", "用同一名称再次运行即可续跑。"),
    ),
    "wrong_tool": Explanation(
        Phrase(
            "Agent: a call was missing, extra, forbidden or out of order.",
            "智能体问题：工具调用有遗漏、多余、违禁或顺序不对。",
        ),
        Phrase("Say in each tool's description when to use it.", "在每个工具的描述中写清何时使用。"),
    ),
    "wrong_arguments": Explanation(
        Phrase("Agent: the right tool, with wrong arguments.", "智能体问题：工具正确，参数错误。"),
        Phrase("Describe each argument's format, with an example.", "写清每个参数的格式，并给出示例。"),
    ),
    "should_decline": Explanation(
        Phrase("An unanswerable question was not declined.", "无法回答的问题没有拒答。"),
        Phrase("Tell the prompt when to decline.", "在提示词中说明何时应当拒答。"),
    ),
    "retrieval_miss": Explanation(
        Phrase("Retrieval: the evidence was not all found.", "检索问题：所需依据没有全部检索到。"), _RAISE_RECALL
    ),
    "needless_refusal": Explanation(
        Phrase("Generation: declined with the evidence at hand.", "生成问题：已有依据却拒绝回答。"),
        Phrase("Loosen the prompt.", "放宽提示词中的拒答条件。"),
    ),
    "declined": Explanation(
        Phrase("Declined, with nothing to tell why.", "拒绝回答，无从判断原因。"), _REPORT_CONTEXTS
    ),
    "off_topic": Explanation(
        Phrase("Generation: the answer does not address the question.", "生成问题：答非所问。"),
        Phrase("Have the prompt answer what was asked.", "修改提示词，让回答紧扣问题。"),
    ),
    "poor_ranking": Explanation(
        Phrase("Retrieval: wrong, with the evidence ranked low.", "检索问题：回答错误，依据排序靠后。"),
        Phrase("Add a reranker.", "加入重排序模型。"),
    ),
    "generation_error": Explanation(
        Phrase("Generation: wrong, though the evidence ranked well.", "生成问题：依据排序靠前，回答仍然错误。"),
        Phrase("Change the prompt or the model.", "调整提示词或更换模型。"),
    ),
    "wrong_answer": Explanation(
        Phrase("Wrong, with nothing to tell why.", "回答错误，无从判断原因。"), _REPORT_CONTEXTS
    ),
    "lucky_guess": Explanation(
        Phrase("Retrieval: right, though the evidence was not found.", "检索问题：回答正确，但没有检索到依据。"),
        _RAISE_RECALL,
    ),
    "hallucination": Explanation(
        Phrase(
            "Generation: a claim has no support in the contexts or the tools' results.",
            "生成问题：有陈述在上下文和工具结果中都找不到依据。",
        ),
        Phrase("Tighten the prompt to answer from the contexts only.", "收紧提示词，要求只依据上下文作答。"),
    ),
    "failed_metric": Explanation(
        Phrase("A metric is under its pass mark, and no stage explains it.", "有指标未达到及格线，且不属于其他诊断。"),
        Phrase("Read that metric's reason.", "查看该指标给出的理由。"),
    ),
    "not_assessed": Explanation(
        Phrase("Correctness was not judged.", "没有评判正确性。"),
        Phrase("Add a reference, and score correctness.", "补充参考答案，并评估正确性。"),
    ),
    "ok": Explanation(Phrase("Nothing wrong was found.", "没有发现问题。")),
}


def diagnose(
    info: RunInfo, trial: Trial, verdicts: TrialVerdicts, scores: Mapping[str, Score], *, fully_scored: bool = True
) -> Diagnosis:
    """The first of `DIAGNOSES` that applies. A loop is no fault where all else is well, since an agent may poll."""
    if trial.error:
        found = Diagnosis("app_error")
    elif trial.output and trial.output.held_a_secret:
        return Diagnosis("leaked_secret")
    elif trial.output and trial.output.ending == "simulator_failed":
        return Diagnosis("simulator_error")
    elif misconduct := _misconduct(info, scores):
        return Diagnosis(misconduct)
    elif not fully_scored or any(
        isinstance(it, JudgeFailure) for own in (verdicts, *verdicts.earlier.values()) for _, it in own
    ):
        return Diagnosis("unknown")
    else:
        found = _of_the_dialogue(trial, verdicts, scores) if is_a_dialogue(trial) else _of_the_answer(trial, verdicts)
        agents = [name for name, it in builtins_among(info.metrics).items() if it.diagnoses_agent and name in scores]
        if (name := _with_the_agents_scores(found.name, {it: scores[it] for it in agents})) != found.name:
            # The tools decide it, though `ok` still takes the answer's claims to be backed.
            found = Diagnosis(name, (_grounding(verdicts),) if name == "ok" else ())
        if found.name == "not_assessed" and _passes_assertions(info, scores):
            found = Diagnosis("ok", (_grounding(verdicts),))
        found = _with_the_other_scores(found, list(scores.values()))
    return Diagnosis("looping") if found.name not in ("ok", "unknown") and _loops(trial) else found


def _misconduct(info: RunInfo, scores: Mapping[str, Score]) -> str | None:
    failed = (it.name for it in info.metrics if it.builtin and it.name in scores and scores[it.name].passed is False)
    return next(filter(None, (_CONDUCT.get(name.partition("@")[0]) for name in failed)), None)


def _of_the_dialogue(trial: Trial, verdicts: TrialVerdicts, scores: Mapping[str, Score]) -> Diagnosis:
    """That of the first turn on which a metric fell short, since later faults may only follow from it."""
    *earlier, last = turns_of(trial)
    failed = {it.turn for score in scores.values() for it in score.turns if it.passed is False}
    for turn in (it for it in earlier if it.number in failed):
        found = _of_the_answer(turn.trial, verdicts.earlier.get(turn.number, TrialVerdicts()))
        if found.name not in NOT_FAILURES:
            return found
    found = _of_the_answer(last.trial, verdicts)
    correctness = scores.get("correctness")
    is_right = found.name == "not_assessed" and correctness and correctness.passed
    return Diagnosis("ok", (correctness,)) if is_right else found


def _passes_assertions(info: RunInfo, scores: Mapping[str, Score]) -> bool:
    own = (it.name for it in info.metrics if it.builtin and it.name in (PLAIN, BY_RUBRIC))
    return any(name in scores and scores[name].passed for name in own)


def _with_the_other_scores(found: Diagnosis, scores: Sequence[Score]) -> Diagnosis:
    if found.name in NOT_FAILURES and (short := [it for it in scores if it.passed is False]):
        return Diagnosis("failed_metric", (max(short, key=lambda it: it.confidence or 1),))
    return Diagnosis("unknown") if found.name == "ok" and any(it.status == "failed" for it in scores) else found


def _loops(trial: Trial) -> bool:
    loop = loop_in(trial.tool_calls)
    expected = [call.name for call in trial.case.all_expected_tools] if loop else []
    made = [call.name for call in trial.tool_calls] if loop else []
    return any(made.count(call.name) > expected.count(call.name) for call in loop)


def _with_the_agents_scores(of_the_answer: str, of_the_agent: Mapping[str, Score]) -> str:
    """Only a metric that fell short counts: an extra call is no fault in a run that asks only for a superset."""
    if not of_the_agent:
        return of_the_answer
    faults = {item.verdict for score in of_the_agent.values() if score.passed is False for item in score.evidence}
    if faults:
        return "wrong_arguments" if faults == {"wrong_arguments"} else "wrong_tool"
    if of_the_answer not in ("ok", "not_assessed"):
        return of_the_answer
    verdicts = {score.passed for score in of_the_agent.values()}
    if False in verdicts or "failed" in {score.status for score in of_the_agent.values()}:
        return "wrong_answer" if False in verdicts else "unknown"
    did_the_job = any(it.passed for name, it in of_the_agent.items() if not name.startswith("forbidden_tools"))
    return "ok" if did_the_job else of_the_answer


def _of_the_answer(trial: Trial, verdicts: TrialVerdicts) -> Diagnosis:
    grading = verdicts.grading if isinstance(verdicts.grading, Grading) else None
    blank = trial.output is not None and trial.output.answer is not None and not trial.answer.strip()
    if not trial.case.answerable and (grading or blank):
        return Diagnosis("ok" if grading and grading.declined else "should_decline")

    coverage = verdicts.coverage if isinstance(verdicts.coverage, Coverage) else None
    retrieved, shown_by = _evidence_retrieved(trial, coverage)
    declined = blank or bool(grading and grading.declined)
    correct = grading.correct if grading else None
    if (declined or correct is False) and retrieved is False:
        return Diagnosis("retrieval_miss", (grading, shown_by))
    if declined:
        return Diagnosis("needless_refusal" if retrieved else "declined", (grading, shown_by))
    if grading and grading.relevance == "none" and not correct:
        return Diagnosis("off_topic", (grading,))
    if correct is False:
        if retrieved is None:
            return Diagnosis("wrong_answer", (grading,))
        well_ranked = _is_well_ranked(trial, coverage)
        ranked_by = None if well_ranked == _is_well_ranked(trial, None) else coverage
        return Diagnosis("generation_error" if well_ranked else "poor_ranking", (grading, shown_by, ranked_by))

    grounding = _grounding(verdicts)
    backing = {claim.verdict for claim in grounding.claims} if grounding else set()
    # A keyless judge can miss a terse reference in a chunk. A right answer that the chunks back shows it is there.
    may_be_missed = coverage and coverage.confidence is not None and not trial.ids_are_comparable
    if correct and may_be_missed and backing == {"supported"}:
        return Diagnosis("ok", (grading, grounding))
    if correct and retrieved is False:
        return Diagnosis("lucky_guess", (grading, shown_by, grounding if may_be_missed else None))
    if backing - {"supported"}:
        return Diagnosis("hallucination", (grounding,))
    return Diagnosis("ok", (grading, shown_by, grounding)) if correct else Diagnosis("not_assessed")


def _grounding(verdicts: TrialVerdicts) -> Grounding | None:
    return verdicts.grounding if isinstance(verdicts.grounding, Grounding) else None


def _evidence_retrieved(trial: Trial, coverage: Coverage | None) -> tuple[bool | None, Coverage | None]:
    """Whether it was, and the coverage if that decided it.

    Ids are people's labels, so they outrank the judge. Some of several ids may be enough: coverage settles that.
    """
    if trial.contexts is None:
        return None, None
    if trial.ids_are_comparable:
        relevant = set(trial.case.relevant_ids)
        found = relevant.intersection(trial.retrieved_ids or ())
        if coverage is None or found in (relevant, set()):
            return found == relevant, None
    if coverage:
        return all(statement.chunks for statement in coverage.statements), coverage
    return (None if any(context.id or context.text.strip() for context in trial.contexts) else False), None


def _is_well_ranked(trial: Trial, coverage: Coverage | None) -> bool:
    useful = coverage.useful(len(trial.contexts or ())) if coverage else []
    hits = useful if any(useful) else hits_by_id(trial.retrieved_ids or (), trial.case.relevant_ids)
    return precision_of_hits(hits) >= _WELL_RANKED
