"""Who is measured, at what size and how often."""

from dataclasses import dataclass

from benchmarks.contenders import APSCHEDULER, DBOS, WAKEFUL


@dataclass(frozen=True)
class Plan:
    quick: bool
    alone: bool
    minutes: float | None

    @property
    def contenders(self):
        return [WAKEFUL] if self.alone else [WAKEFUL, APSCHEDULER, DBOS]

    def size(self, full, quick):
        return quick if self.quick else full

    def repeats(self, times):
        return range(self.size(times, 1))

    def in_turns(self, measure, times):
        """Each contender's results, `times[contender]` of them. Taking turns spreads any noise over them all."""
        results = {contender: [] for contender in times if contender is WAKEFUL or not self.alone}
        for turn in self.repeats(max(times.values())):
            for contender in results:
                if turn < times[contender]:
                    results[contender].append(measure(contender))
        return results
