"""Queries, few of which name a tenant."""

from django.contrib.postgres.aggregates import ArrayAgg, StringAgg
from django.contrib.postgres.search import SearchVector
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import (
    Avg,
    Case,
    Count,
    Exists,
    F,
    FilteredRelation,
    Max,
    Min,
    OuterRef,
    Prefetch,
    Q,
    StdDev,
    Subquery,
    Sum,
    Value,
    When,
    Window,
)
from django.db.models.functions import Lag, Length, Lower, Now, Rank, TruncWeek

from scenario.transcript import show
from shop.models import (
    Banner,
    Customer,
    Order,
    OrderLine,
    Plan,
    Product,
    Review,
    Spending,
    Tag,
    Tenant,
    Wish,
)


def find_rows() -> None:
    show("by id", [Customer.objects.get(pk=pk) for pk in (1, 2, 3, 2)])
    show("by email", Customer.objects.get(email="b@elm.example"))
    show("ignoring case", Customer.objects.get(email__iexact="C@Fir.example"))
    show("nobody", Customer.objects.filter(email="z@elm.example").first())
    show("exists", tuple(Order.objects.filter(pk=pk).exists() for pk in (4, 400)))
    show("in_bulk", sorted(Tenant.objects.in_bulk(["elm", "fir", "oak"], field_name="slug")))
    show("first, last", (Product.objects.first(), Product.objects.last()))
    show("latest", Order.objects.filter(placed_at__lt=Now()).latest("placed_at"))
    show("deferred", Customer.objects.only("email").get(pk=9).full_name)


def filter_rows() -> None:
    customers = Customer.objects.order_by("id").values_list("id", flat=True)
    products = Product.objects.order_by("id").values_list("id", flat=True)
    show("JSON", tuple(customers.filter(preferences__news=True, preferences__size__gt=3)))
    show("or", tuple(customers.filter(Q(full_name__startswith="D'") | Q(tenant__slug="elm"))))
    show("text search", tuple(customers.annotate(s=SearchVector("full_name")).filter(s="ada")))
    show("no orders", tuple(customers.filter(orders=None)))
    show("exclude", tuple(customers.exclude(orders__status__in=["open", "paid"])))
    show("array", tuple(products.filter(colours__contains=["green"])))
    show("by tag", tuple(products.filter(tags__name="sale", tenant__plan__name="pro")))
    show("reviewed from afar", tuple(products.exclude(reviews__author__tenant=F("tenant"))))


def follow_relations() -> None:
    line = OrderLine.objects.select_related("order__customer", "product", "tenant__plan").get(pk=8)
    show("select_related", [line.order.customer, line.product, line.tenant.plan])
    reviews = Review.objects.select_related("author__tenant", "tenant").order_by("-stars", "id")
    show("across tenants", [(r.stars, r.tenant.slug, r.author.tenant.slug) for r in reviews[:6]])
    customers = Customer.objects.select_related("referrer__referrer").order_by("id")[5:14:4]
    show("outer joins", [(c.id, c.referrer and c.referrer.referrer) for c in customers])
    wishes = Wish.objects.select_related("customer", "product").order_by("-product__price", "id")
    show("wishes", [(wish.customer.email, wish.product.sku) for wish in wishes[:4]])
    banners = Banner.objects.select_related("product__tenant").order_by("id")
    show("from a shared table", [(b.headline, b.product.tenant.slug) for b in banners])


def prefetch() -> None:
    tenants = Tenant.objects.order_by("slug").prefetch_related(
        Prefetch("orders", Order.objects.filter(status="paid").order_by("id")),
        "orders__lines",
        "products__tags",
    )
    for tenant in tenants:
        lines = {order.id: len(order.lines.all()) for order in tenant.orders.all()}
        tags = sorted(tag.name for product in tenant.products.all() for tag in product.tags.all())
        show(tenant.slug, (lines, tags))


def aggregate() -> None:
    totals = Sum("total"), Avg("total"), StdDev("total"), Min("placed_at"), Max("status")
    show("all orders", Order.objects.aggregate(*totals, Count("customer", distinct=True)))
    show("no orders", Order.objects.filter(total__lt=0).aggregate(*totals))
    show("by status", Order.objects.values("status").annotate(Sum("total")).order_by("status"))
    weeks = Order.objects.values(week=TruncWeek("placed_at")).order_by("week")
    show("by week", weeks.annotate(n=Count("id"), open=Count("id", filter=Q(status="open"))))
    show("months", Order.objects.datetimes("placed_at", "month"))
    sales = OrderLine.objects.values("product__sku").annotate(sum=Sum(F("quantity") * F("price")))
    show("best sellers", sales.filter(sum__gt=100).order_by("-sum"))
    show("of groups", Customer.objects.annotate(n=Count("orders")).aggregate(Avg("n"), Max("n")))


def annotate() -> None:
    revenue = Sum("tenants__orders__total")
    show("plans", Plan.objects.annotate(revenue=revenue).order_by("id"))
    skus = StringAgg("products__sku", "/", ordering=("products__sku",))
    show("tags", Tag.objects.annotate(skus=skus, n=Count("products")).order_by("name"))
    rated = Product.objects.annotate(rating=Avg("reviews__stars"))
    show("ratings", rated.order_by(F("rating").desc(nulls_last=True), "id")[:4])
    show(
        "tenants",
        Tenant.objects.annotate(
            referred=ArrayAgg("customers__referrals", ordering=("customers__referrals",)),
            size=Case(When(plan__monthly_fee__gt=0, then=Value("big")), default=Value("small")),
        ).order_by(Length("slug"), Lower("slug")),
    )
    paid = FilteredRelation("orders", condition=Q(orders__status="paid"))
    paying = Customer.objects.annotate(paid=paid).filter(paid__total__gt=50)
    show("filtered relation", paying.order_by("paid__id").values_list("email", "paid__total"))


def use_subqueries() -> None:
    theirs = Order.objects.filter(customer=OuterRef("pk"))
    latest = Subquery(theirs.order_by("-placed_at").values("total")[:1])
    customers = Customer.objects.order_by("id")
    show("latest order", customers.annotate(last=latest).values_list("id", "last")[:8])
    show("exists", customers.filter(Exists(theirs.filter(status="open"))).values_list("email"))
    critics = Review.objects.filter(stars__lte=2).values("author")
    show("in", customers.filter(id__in=critics).values_list("email"))
    top = Order.objects.order_by("-total", "id").values("customer")[:3]
    show("in a slice", customers.filter(id__in=top).values_list("email"))


def combine() -> None:
    buyers = Order.objects.values_list("customer")
    authors = Review.objects.values_list("author")
    show("union", buyers.union(authors).count())
    show("intersection", buyers.intersection(authors).order_by("customer"))
    show("distinct", Product.objects.order_by("sku").values_list("sku").distinct())
    show("distinct on", Order.objects.order_by("status", "-total", "id").distinct("status"))
    ranked = Order.objects.annotate(
        rank=Window(Rank(), partition_by=[F("status")], order_by=F("total").desc()),
        before=Window(Lag("id"), partition_by=[F("tenant")], order_by=F("placed_at").asc()),
    )
    show("windows", ranked.order_by("-id").values_list("id", "rank", "before")[:6])


def paginate() -> None:
    pages = Paginator(Customer.objects.order_by("-full_name").values_list("id", flat=True), 7)
    show("pages", [tuple(pages.page(number)) for number in pages.page_range])
    busy = Tenant.objects.annotate(n=Count("lines")).order_by("-n", "id")
    show("a page of groups", list(Paginator(busy, 4).page(2)))
    show("keyset", Order.objects.filter(id__gt=10).order_by("id").values_list("id")[:3])


def iterate() -> None:
    orders = Order.objects.order_by("-placed_at").iterator(chunk_size=5)
    show("querying as it goes", tuple(order.customer.tenant.slug for order in orders))
    show("unordered", sum(line.quantity for line in OrderLine.objects.iterator(chunk_size=9)))
    with transaction.atomic():
        lines = OrderLine.objects.select_related("product").order_by("id").iterator(chunk_size=9)
        show("in a transaction", tuple(line.product.sku for line in lines))


def read_the_view() -> None:
    show(
        "top", Spending.objects.order_by("-spent", "pk").values_list("customer__email", "spent")[:3]
    )
    show("one customer", Customer.objects.get(pk=2).spending)
    show("one tenant", Spending.objects.filter(tenant=3).aggregate(Sum("spent"), Sum("orders")))


def run_raw_sql() -> None:
    chain = """
        WITH RECURSIVE chain AS (
          SELECT id, referrer_id, 0 AS depth FROM shop_customer WHERE email = %s
          UNION ALL
          SELECT c.id, c.referrer_id, depth + 1
          FROM shop_customer c JOIN chain ON c.id = chain.referrer_id)
        SELECT * FROM chain ORDER BY depth"""
    show("referrers", list(Customer.objects.raw(chain, ["c@birch.example"])))


STEPS = [
    find_rows,
    filter_rows,
    follow_relations,
    prefetch,
    aggregate,
    annotate,
    use_subqueries,
    combine,
    paginate,
    iterate,
    read_the_view,
    run_raw_sql,
]
