"""The work that runs do and the receivers of their answers, which tell the oracle what really happened."""

import asyncio

from wakeful.model.context import RunFailed, Runner
from wakeful.model.message import Channel, SendFailed


class Work(Runner):
    """Stands for every action."""

    def __init__(self, world, process):
        self._world, self._process = world, process

    async def run(self, job, context):
        dice = self._world.random
        self._world.oracle.saw_start(job, context)
        await asyncio.sleep(dice.choice([0, 0, 1, 4, 12, 25]))
        if dice.random() < 0.25:
            raise RunFailed("it went wrong")
        self._process.answers.add(context.run_id)
        return f"answer {context.run_id}"


class Receiver(Channel):
    """Takes each message in two parts. It may be slow, down, or take a part without confirming it."""

    def __init__(self, world, target):
        self._world, self._target = world, target

    def split(self, message):
        return [message.text[:3], message.text[3:]]

    async def send(self, message, part):
        world = self._world
        fate = world.random.random() if world.stormy else 1
        await asyncio.sleep(3 if 0.3 < fate < 0.4 else 0)
        if fate > 0.2:
            world.oracle.saw_part(self._target, message, part)
        if fate < 0.3:
            raise SendFailed("it is down")
