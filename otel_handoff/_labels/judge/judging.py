"""Asks the questions, a few at a time, and saves each answer as it comes."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import httpx
from msgspec.structs import replace

from otel_handoff._errors import UnreadableInput
from otel_handoff._labels.evidence import MAX_REASON_CHARS
from otel_handoff._labels.judge.endpoint import Endpoint, NoReply, Refused
from otel_handoff._labels.judge.prompt import Prompt
from otel_handoff._labels.judge.question import InvalidAnswer, Question
from otel_handoff._labels.label import Answer, Label
from otel_handoff._labels.store import LabelFile, one_line

MAX_ASKS = 2
"""An invalid answer is asked again once."""
MAX_MISSES_IN_A_ROW = 5


class Judge:
    """One model with one prompt. It asks again after an invalid answer, and stops once several runs get no reply."""

    def __init__(self, endpoint: Endpoint, prompt: Prompt, file: LabelFile) -> None:
        self.endpoint = endpoint
        self._prompt = prompt
        self._file = file
        self._misses_in_a_row = 0
        self.answers: Counter[Answer] = Counter()
        self.missed: list[str] = []
        """Why each run that got no reply got none. They are not saved, so the next command asks again."""

    def signed(self, label: Label) -> Label:
        prompt = self._prompt
        return replace(
            label, source="judge", model=self.endpoint.model, prompt_version=prompt.version, prompt_hash=prompt.hash
        )

    def messages(self, question: Question) -> list[dict[str, str]]:
        return [{"role": "system", "content": self._prompt.text}, {"role": "user", "content": question.text}]

    async def label_all(
        self, questions: Sequence[Question], concurrency: int, progress: Callable[[int, int], None] | None
    ) -> None:
        async def work(client: httpx.AsyncClient, queue: Iterator[Question]) -> None:
            for question in queue:
                await self._label(client, question)

        async def tick(show: Callable[[int, int], None]) -> None:
            """A model may think for a minute, and the bar should not wait for its first answer."""
            while True:
                show(self.answers.total() + len(self.missed), len(questions))
                await asyncio.sleep(0.5)

        queue = iter(questions)
        async with self.endpoint.client() as client:
            workers = [asyncio.create_task(work(client, queue)) for _ in range(concurrency)]
            tasks = [*workers, *([asyncio.create_task(tick(progress))] if progress else [])]
            try:
                await asyncio.gather(*workers)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _label(self, client: httpx.AsyncClient, question: Question) -> None:
        try:
            label = await self._ask(client, question)
        except Refused as problem:
            # These come first again next time, so stopping at them would keep the runs behind them from being asked.
            self.missed.append(str(problem))
        except NoReply as problem:
            self.missed.append(str(problem))
            self._misses_in_a_row += 1
            if self._misses_in_a_row >= MAX_MISSES_IN_A_ROW:
                raise UnreadableInput(
                    f"{self.endpoint.address} failed for {MAX_MISSES_IN_A_ROW} runs in a row: {problem}"
                ) from None
        else:
            self._misses_in_a_row = 0
            self._file.save(self.signed(label))
            self.answers[label.result] += 1

    async def _ask(self, client: httpx.AsyncClient, question: Question) -> Label:
        messages = self.messages(question)
        for _ in range(MAX_ASKS):
            reply = await self.endpoint.complete(client, messages, question.schema)
            try:
                return question.read(reply)
            except InvalidAnswer as invalid:
                problem = str(invalid)
            messages += [
                {"role": "assistant", "content": reply[-MAX_REASON_CHARS:] or "(nothing)"},
                {"role": "user", "content": f"That answer is invalid: {problem}. Reply again with one JSON object."},
            ]
        reason = one_line(f"No valid answer: {problem}.", MAX_REASON_CHARS)
        return Label(trace=question.run_id, result="unlabelled", reason=reason)
