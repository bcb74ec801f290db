"""Writes that the database must refuse, and how it says so."""

from django.db import connection, transaction

from scenario.transcript import failing, show
from shop.models import Banner, Customer, Order, Plan, Product, Review, Tenant, Wish

NOBODY = 9999


def break_uniqueness() -> None:
    for tenant in 1, 2, 4:
        with failing("email"):
            Customer.objects.create(tenant_id=tenant, email="b@alder.example")
        with failing("id"):
            Customer.objects.create(id=7, tenant_id=tenant, email="new@example.com")
    with failing("email, by update"):
        Customer.objects.filter(pk=4).update(email="b@alder.example")
    with failing("email, within a batch"):
        Customer.objects.bulk_create(Customer(tenant_id=n, email="new@example.com") for n in (1, 2))
    with failing("slug"):
        Tenant.objects.create(slug="fir", plan_id=1)
    with failing("sku"):
        Product.objects.create(tenant_id=1, sku="cup", price=1)
    with failing("two columns"):
        review = Review.objects.earliest("id")
        review.pk = None
        review.save()
    with failing("a partial index"):
        Order.objects.filter(customer=6).update(status="open")
    show("nothing was kept", Customer.objects.filter(email="new@example.com").exists())


def refer_to_nothing() -> None:
    with failing("no tenant"):
        Customer.objects.create(tenant_id=NOBODY, email="new@example.com")
    with failing("no plan"):
        Tenant.objects.create(slug="hazel", plan_id=NOBODY)
    with failing("no customer"):
        Order.objects.filter(pk=1).update(customer=NOBODY)
    with failing("no product"):
        Banner.objects.create(product_id=NOBODY)
    with failing("no product to wish for"):
        Wish.objects.create(customer_id=1, product_id=NOBODY)
    with failing("no author, at the commit"), transaction.atomic():
        show("so far", Review.objects.create(tenant_id=1, product_id=3, author_id=NOBODY, stars=1))
    with failing("no referrer, on demand"), transaction.atomic():
        Customer.objects.filter(pk=1).update(referrer=NOBODY)
        connection.check_constraints()


def delete_what_is_in_use() -> None:
    with failing("by Django"):
        Plan.objects.get(name="pro").delete()
    for table, key in ("shop_plan", 2), ("shop_customer", 500), ("shop_order", 1):
        with failing(table), connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {table} WHERE id = %s", [key])


def store_bad_values() -> None:
    with failing("check"):
        Product.objects.filter(pk=3).update(stock=-1)
    with failing("not null"):
        Customer.objects.filter(pk=1).update(full_name=None)
    with failing("enum"):
        Order.objects.update(status="lost")
    with failing("length"):
        Product.objects.create(tenant_id=2, sku="x" * 21, price=1)


STEPS = [break_uniqueness, refer_to_nothing, delete_what_is_in_use, store_bad_values]
