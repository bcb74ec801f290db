"""Row locks, as a second connection sees them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from django.db import connection, transaction
from django.db.models import F, Model, QuerySet

from scenario.transcript import failing, show
from shop.models import Customer, Job, Order, OrderLine, Plan, Product, Review, Tenant

WATCHED: list[type[Model]] = [Plan, Tenant, Customer, Product, Order, OrderLine, Review]


def meanwhile(work: Callable[[], Any]) -> Any:
    """Runs in a transaction on another thread, and so on another connection."""

    def transact() -> Any:
        with closing(connection), transaction.atomic():
            return work()

    with ThreadPoolExecutor() as pool:
        return pool.submit(transact).result()


def locked_rows() -> dict[str, list[int]]:
    def ids(rows: QuerySet) -> set[int]:
        return set(rows.values_list("id", flat=True))

    locked = {}
    for model in WATCHED:
        free = ids(model.objects.select_for_update(skip_locked=True))
        if held := ids(model.objects.all()) - free:
            locked[model.__name__] = sorted(held)
    return locked


def show_locks(label: str, rows: QuerySet) -> None:
    with transaction.atomic():
        show(label, ([row.id for row in rows], meanwhile(locked_rows)))


def take_stock() -> None:
    with transaction.atomic():
        product = Product.objects.select_for_update().get(pk=7)
        with failing("nowait"):
            meanwhile(lambda: Product.objects.select_for_update(nowait=True).get(pk=7))
        product.stock = F("stock") - 1
        product.save()
    show("left", Product.objects.get(pk=7).stock)


def lock_one_table() -> None:
    show_locks("by email", Customer.objects.select_for_update().filter(email="b@alder.example"))
    show_locks("a page", Order.objects.select_for_update(no_key=True).order_by("-total", "id")[:3])


def lock_through_joins() -> None:
    orders = Order.objects.order_by("id")
    show_locks("with its tenant", orders.select_for_update().select_related("tenant").filter(pk=4))
    show_locks("with its customer", orders.select_for_update().select_related("customer")[:2])
    show_locks(
        "with its plan", Tenant.objects.select_for_update().select_related("plan").filter(pk=4)
    )
    pro = orders.filter(tenant__plan__name="pro")
    show_locks("of itself", pro.select_for_update(of=["self"])[:2])
    reviews = Review.objects.select_related("author").filter(stars=5).order_by("id")
    show_locks("of its author", reviews.select_for_update(of=["author"]))
    buyers = Customer.objects.filter(id__in=orders.filter(status="cancelled").values("customer"))
    show_locks("by a subquery", buyers.select_for_update().order_by("id"))


def work_the_queue() -> None:
    waiting = Job.objects.filter(worker=None).select_for_update(skip_locked=True).order_by("id")

    def take(worker: str) -> Job | None:
        job: Job | None = waiting.first()
        if job:
            job.worker = worker
            job.save()
        return job

    Job.objects.bulk_create(Job(tenant_id=tenant, task="invoice") for tenant in (6, 1, 4, 2, 1))
    with transaction.atomic():
        show("held", waiting[:2])
        show("the next", meanwhile(lambda: take("second")))
        batch = Job.objects.filter(id__in=waiting.values("id")[:3])
        show("a batch", meanwhile(lambda: batch.update(worker="third")))
    while meanwhile(lambda: take("last")):
        pass
    show("done", Job.objects.order_by("id"))


STEPS = [take_stock, lock_one_table, lock_through_joins, work_the_queue]
