"""Migrations, dumps and fixtures, on tables that hold rows."""

import tempfile
from io import StringIO

from django.core.management import call_command
from django.db import connection

from scenario.transcript import failing, show
from shop.models import Customer, Product, Review, Tenant


def dump() -> str:
    text = StringIO()
    call_command("dumpdata", "shop", exclude=["shop.Spending"], format="jsonl", stdout=text)
    return text.getvalue()


def show_constraints() -> None:
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            constraints = connection.introspection.get_constraints(cursor, table)
            show(table, [(name, constraints[name]["columns"]) for name in sorted(constraints)])


def inspect_the_schema() -> None:
    call_command("inspectdb", include_views=True)
    show_constraints()


def migrate_back() -> None:
    call_command("migrate", "shop", "0003")
    show_constraints()


def migrate_forward() -> None:
    Review.objects.filter(author=500).update(stars=6)
    with failing("a row breaks a new check"):
        call_command("migrate")
    Review.objects.filter(author=500).update(stars=5)
    call_command("migrate", "shop", "0004")

    cards = Customer.objects.only("card")
    first, last = cards.earliest("id"), cards.latest("id")
    Customer.objects.filter(pk=last.pk).update(card=first.card)
    with failing("two tenants' rows break a new unique column"):
        call_command("migrate")
    last.save()
    call_command("migrate")
    with failing("which then holds"):
        Customer.objects.filter(pk=last.pk).update(card=first.card)
    show("by card", Customer.objects.get(card=last.card))


def dump_flush_and_load() -> None:
    # Loading the lines would add them to the loaded totals.
    text = "".join(line for line in dump().splitlines(True) if '"shop.orderline"' not in line)
    call_command("flush", interactive=False)
    show("flushed", (Tenant.objects.count(), Customer.objects.count()))
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl", encoding="utf-8") as fixture:
        fixture.write(text)
        fixture.flush()
        call_command("loaddata", fixture.name)
    show("the same", dump() == text)
    show("ids go on", Customer.objects.create(tenant_id=1, email="joy@example.com"))
    with failing("emails are still unique"):
        Customer.objects.create(tenant_id=2, email="b@alder.example")
    show("products", Product.objects.count())


def print_every_row() -> None:
    print(dump(), end="")


def migrate_to_nothing() -> None:
    call_command("migrate", "shop", "zero")
    show("tables", connection.introspection.table_names(include_views=True))


STEPS = [
    inspect_the_schema,
    migrate_back,
    migrate_forward,
    print_every_row,
    dump_flush_and_load,
    migrate_to_nothing,
]
