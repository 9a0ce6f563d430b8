"""Checks each visit while the run goes on, and at its end what only the whole can show."""

import threading
import time
import traceback
from collections import defaultdict
from pprint import pformat

from tests.chaos import records
from tests.chaos.checks import effects, spend, tenants, turns
from tests.chaos.features import Tally
from tests.chaos.patience import persist
from tests.chaos.plans import OPERATOR, TENANTS
from turnwheel import Usage
from turnwheel.errors import NotFoundError
from turnwheel_worker.plumbing.local.process import until

#: A row of faults can keep the database down or locked for minutes, and then leases have to lapse.
_ARCHIVING_SECONDS = 400


class Audit:
    """On a `crowded` machine a live worker can be too slow to reconnect, so false alarms are let pass."""

    def __init__(self, rig, model, complain, *, crowded=False):
        self.tally = Tally()
        self.effects = effects.EffectLog(rig.fleet.effects)
        self._rig, self._model, self._complain, self._crowded = rig, model, complain, crowded
        self._lock = threading.Lock()
        # Each tenant's.
        self._reports = defaultdict(dict)
        self._billed = defaultdict(lambda: defaultdict(Usage))
        self._estimated = defaultdict(Usage)

    def check(self, visit):
        plan, roots, problems = visit.plan, [], list(visit.problems)
        bills = self._model.bills.pop(plan.number, [])
        self._model.must_recall.pop(plan.number, None)
        try:
            client = self._rig.client_of(plan.tenant)
            for sighting in visit.turns:
                roots.append(self._read(visit, sighting))
            if roots:
                problems += self._check_records(visit, roots, list(bills))
            if visit.was_deleted:
                problems += tenants.check_deleted(client, visit)
            elif roots and plan.is_probed:
                problems += self._probe(client, plan, roots)
        except NotFoundError as error:
            problems.append(f"a turn is lost: {error}")
        except Exception:
            problems.append(f"it could not be checked: {traceback.format_exc()}")
        if problems:
            evidence = self._rig.fleet.directory / f"plan-{plan.number}.txt"
            evidence.write_text(pformat([problems, visit, roots, bills], width=160, sort_dicts=False))
            for problem in problems:
                self._complain(f"plan {plan.number}: {problem} (see {evidence.name})")

    def _read(self, visit, sighting):
        """Reading the archive is dear, so most turns are checked as they were read when they ended.

        Of those, `check_whole` reads only the reports again.
        """
        rig, told = self._rig, sighting.told
        is_enough = told and told.is_final and not visit.plan.is_probed
        if visit.was_deleted or (
            is_enough and (not rig.fails_over or persist(sighting.turn.report) == told.report)
        ):
            return told
        if told and rig.archive:
            until(
                lambda: persist(rig.is_archived, sighting.turn.id) or time.sleep(0.25),
                _ARCHIVING_SECONDS,
                f"{sighting.turn.id} to be archived",
            )
            visit.features.append("turns read whole from the archive")
        return records.read(sighting.turn, sighting.task, visit.plan)

    def _check_records(self, visit, roots, bills):
        rig, plan, charged = self._rig, visit.plan, []
        everything = [record for root in roots for record in root.tree()]
        calls = [call for record in everything for call in record.calls]
        spoiled = self._model.spoiled.pop(plan.number, 0)
        yield from turns.check_roots(visit, roots, spoiled=spoiled, fails_over=rig.fails_over)
        for record in everything:
            yield from tenants.check_record(plan.tenant, record)
        for root in roots:
            yield from spend.check_tree(root, bills, charged, everything)

        logged, entered = self.effects.take(calls)
        yield from effects.check_effects(calls, logged)
        for call in calls:
            if call.id not in entered and effects.is_needlessly_unknown(rig, call):
                yield f"{call.id} is unknown, though its function was never entered on a live worker"
            if effects.is_false_alarm(rig, call) and not self._crowded:
                yield f"{call.id} is unknown, though {call.worker} was neither killed nor frozen"

        with self._lock:
            self.tally.note(visit, roots)
            if not visit.was_deleted:
                self._reports[plan.tenant] |= {each.report.id: _digest(each.report) for each in everything}
            self._estimated[plan.tenant] += spend.total(root.report.interrupted_usage for root in roots)
            for bill in charged:
                self._billed[plan.tenant][bill.model] += bill.usage

    def _probe(self, client, plan, roots):
        first = roots[0].report
        yield from tenants.check_hidden(self._rig.client_of(plan.neighbour), roots[-1].tree()[-1].report.id)
        if (again := persist(client.submit, plan.task.prompt, **plan.options)).id != first.id:
            yield f"one request became two turns: {first.id}, and later {again.id}"
        if first.session:
            transcript = persist(client.transcript, first.session)
            yield from tenants.check_words(plan.tenant, f"the session {first.session}", transcript)
            yield from turns.check_transcript(roots, transcript)

    def check_whole(self):
        """Once every visit has been checked."""
        fleet = self._rig.fleet
        problems = [*self.effects.check_rest(), *self._rig.check_workers()]
        for tenant in TENANTS:
            listed = persist(self._listing_of, tenant)
            problems += tenants.check_listing(tenant, listed, self._reports[tenant])
            self.tally.features["reports listed at the end"] += len(listed)
            if tenant != OPERATOR:
                rows = persist(fleet.client.spend, tenant)
                problems += spend.check_tenant(tenant, rows, self._billed[tenant], self._estimated[tenant])
        for problem in problems:
            self._complain(problem)
        self.check_provider()

    def _listing_of(self, tenant):
        """The operator's has every tenant's turns too, and those that the faults submit."""
        reports = self._rig.client_of(tenant).turns()
        if tenant == OPERATOR:
            reports = (report for report in reports if not report.tenant and not report.labels)
        return [(report.id, _digest(report)) for report in reports]

    def check_provider(self):
        provider = self._rig.fleet.model
        provider.requests.clear()
        while provider.refusals:
            self._complain(f"the provider refused a history: {provider.refusals.pop(0)}")
        while provider.script_errors:
            self._complain(f"the model could not follow a history: {provider.script_errors.pop(0)!r}")


def _digest(report):
    return hash(repr(report))
