"""The judges that need no key: `rules` compares wording, and `local` runs a small trained network."""

from chidu.judges.keyless.judge import LocalJudge, RulesJudge

__all__ = ["LocalJudge", "RulesJudge"]
