"""The judges that need no key: `rules` compares wording, and `local` adds an entailment model."""

from chidu.judges.keyless.judge import LocalJudge, RulesJudge

__all__ = ["LocalJudge", "RulesJudge"]
