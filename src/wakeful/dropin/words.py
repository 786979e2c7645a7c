"""What the model is told, in each language."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Words:
    due: str
    expired: str
    created: str
    too_late: str
    deleted: str
    no_tasks: str
    error: str
    # Each for false, then for true.
    recurring: tuple[str, str]
    durable: tuple[str, str]


LANGUAGES = {
    "en": Words(
        due="[Scheduled task {id}]: {prompt}",
        expired="[Expired task {id}]: its 7 days are over, and it will not fire again. Its schedule was {cron}.",
        created="Created task {id} [{kind}]: {cron}. Next: {next}.",
        too_late="never, since a recurring task expires after 7 days. Make it a one-shot instead",
        deleted="Deleted task {id}.",
        no_tasks="No scheduled tasks.",
        error="Error: {error}",
        recurring=("one-shot", "recurring"),
        durable=("session", "durable"),
    ),
    "zh": Words(
        due="[定时任务 {id}]: {prompt}",
        expired="[任务 {id} 已过期]: 已满 7 天。此任务不再触发。原定时间为 {cron}。",
        created="已创建任务 {id} [{kind}]: {cron}。下次触发: {next}。",
        too_late="无。重复任务 7 天后过期。请改用单次任务",
        deleted="已删除任务 {id}。",
        no_tasks="没有定时任务。",
        error="错误: {error}",
        recurring=("单次", "重复"),
        durable=("会话", "持久"),
    ),
}
