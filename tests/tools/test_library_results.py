"""What data libraries and database drivers really return."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.tools.results import as_result

ROWS = [{"sku": "a", "units": 4}, {"sku": "b", "units": None}]
QUERY = "select 'a' as sku, 4 as units union all select 'b', null"


def assert_read(*cases):
    """Compared as JSON text, in which 4 is not 4.0 and `true` is not 1."""
    assert [dumps(as_result(value)) for value, _ in cases] == [dumps(expected) for _, expected in cases]


def test_numpy():
    np = pytest.importorskip("numpy")
    assert_read(
        ([np.int64(2**62), np.bool_(True), np.str_("a"), np.float64("nan")], [2**62, True, "a", None]),
        ([np.float32(0.1), np.longdouble(0.5), np.array(3)], [0.1, 0.5, 3]),
        (np.array([[0.1, np.inf]], "float32"), [[0.1, "Infinity"]]),
        (np.array(["2030-01-02T03:04", "NaT"], "datetime64[ns]"), ["2030-01-02T03:04:00", None]),
        ([np.datetime64("2030-01-02"), np.timedelta64(10**9, "ns")], ["2030-01-02", "PT1S"]),
        (np.ma.masked_equal([1, 2], 2), [1, None]),
        (np.array([("a", 4)], [("sku", "U1"), ("units", int)]), ROWS[:1]),
        ({np.int64(1): 2}, {"1": 2}),
    )


def test_pandas_keeps_every_label_and_each_columns_type():
    pd = pytest.importorskip("pandas")
    sales = pd.DataFrame({"shop": ["x", "x", "y"], "year": [1, 2, 1], "total": [1.5, None, 2.0]})
    assert_read(
        (pd.DataFrame(ROWS).convert_dtypes(), ROWS),
        (sales[["year", "total"]].head(2), [{"year": 1, "total": 1.5}, {"year": 2, "total": None}]),
        (sales.groupby("shop")[["year"]].sum(), [{"shop": "x", "year": 3}, {"shop": "y", "year": 1}]),
        (sales.tail(1).groupby("shop").agg({"year": ["min"]}), [{"shop": "y", "year,min": 1}]),
        (sales.tail(1).groupby(["shop", "year"]).size(), [{"shop": "y", "year": 1, "value": 1}]),
        (pd.DataFrame({"n": [1]}, index=[2030]), [{"index": 2030, "n": 1}]),
        (pd.DataFrame([[1, 2]], columns=["id", "id"]), [{"id": 1, "id_2": 2}]),
        (pd.Series([1, 2], index=["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
        (sales.shop.value_counts(), {"x": 2, "y": 1}),
        (
            [sales.year, sales.shop.unique(), sales.columns[:1], sales[:0]],
            [[1, 2, 1], ["x", "y"], ["shop"], []],
        ),
        (sales.convert_dtypes().dtypes, {"shop": "string", "year": "Int64", "total": "Float64"}),
        (sales[["year"]].dtypes, {"year": "int64"}),
        (pd.DataFrame(ROWS[:1]).itertuples(index=False), ROWS[:1]),
        (pd.Series([0.1], dtype="float32"), [0.1]),
        (pd.to_datetime(pd.Series(["2030-01-02", None]), utc=True), ["2030-01-02T00:00:00Z", None]),
        ([pd.Timedelta(days=1), pd.Period("2030-01"), pd.Interval(0, 5)], ["P1D", "2030-01", "(0, 5]"]),
    )


def test_polars_and_arrow():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    table = pa.Table.from_pylist(ROWS)
    assert_read(
        (
            [pl.DataFrame(ROWS), pl.LazyFrame(ROWS), pl.Series([date(2030, 1, 2)])],
            [ROWS, ROWS, ["2030-01-02"]],
        ),
        (pl.DataFrame(ROWS).schema, {"sku": "String", "units": "Int64"}),
        ([table, table["units"], table["units"][0]], [ROWS, [4, None], 4]),
    )


def test_rows_and_cursors_keep_their_column_names():
    with closing(sqlite3.connect(":memory:")) as database:
        assert_read(
            (database.execute(QUERY), ROWS), (database.execute("create table t (a)"), {"rowcount": -1})
        )
        database.row_factory = sqlite3.Row
        assert_read(
            (database.execute(QUERY), ROWS),
            (database.execute("select 1 as id, 2 as id").fetchone(), {"id": 1, "id_2": 2}),
            (memoryview(b"as psycopg gives bytea"), "as psycopg gives bytea"),
        )


def test_sqlalchemy():
    sql, orm = pytest.importorskip("sqlalchemy"), pytest.importorskip("sqlalchemy.orm")

    class Base(orm.DeclarativeBase): ...

    class Stock(Base):
        __tablename__ = "stock"
        sku: orm.Mapped[str] = orm.mapped_column(primary_key=True)
        units: orm.Mapped[int | None]

    engine = sql.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all(stock := [Stock(**row) for row in ROWS])
        session.commit()
        assert_read(
            (stock, ROWS),
            (session.execute(sql.text(QUERY)), ROWS),
            (session.execute(sql.text(QUERY)).mappings().all(), ROWS),
            (session.scalars(sql.select(Stock)), ROWS),
            (session.query(Stock), ROWS),
        )
        assert_read((session.execute(sql.update(Stock).values(units=1)), {"rowcount": 2}))
    engine.dispose()


def test_mongodb_documents():
    bson = pytest.importorskip("bson")
    document = {"_id": bson.ObjectId("a" * 24), "price": bson.Decimal128(Decimal("1.10")), "n": bson.Int64(3)}
    assert_read((document, {"_id": "a" * 24, "price": "1.10", "n": 3}))


def test_a_whole_object_keeps_its_secrets():
    sql, orm = pytest.importorskip("sqlalchemy"), pytest.importorskip("sqlalchemy.orm")
    shown, hidden = (
        ["name", "token_type"],
        ["password", "hashed_password", "password_hash", "api_key", "token"],
    )
    columns = {name: sql.Column(sql.String, primary_key=name == "name") for name in shown + hidden}
    user = type("User", (orm.declarative_base(),), {"__tablename__": "users", **columns})
    expected = dict.fromkeys(shown, "x") | dict.fromkeys(hidden, "[redacted]")
    assert_read((user(**dict.fromkeys(columns, "x")), expected))


def test_a_pydantic_model_that_is_mapped_keeps_its_secrets_too():
    orm = pytest.importorskip("sqlalchemy.orm")

    class Row(orm.declarative_base()):
        __tablename__ = "users"
        name: orm.Mapped[str] = orm.mapped_column(primary_key=True)

    class User(BaseModel):
        """As SQLModel makes one."""

        __mapper__ = Row.__mapper__
        name: str
        hashed_password: str
        salary: int = Field(exclude=True)

    assert_read(
        (User(name="a", hashed_password="x", salary=1), {"name": "a", "hashed_password": "[redacted]"})
    )


def test_django():
    # In a process of its own, since Django can be set up only once.
    program = """
import django
from django.conf import settings
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["django.contrib.contenttypes"])
django.setup()
from django.contrib.contenttypes.models import ContentType as Kind
from django.db import connection
from django.utils.translation import gettext_lazy
from turnwheel_worker.tools.results import as_result
with connection.schema_editor() as editor:
    editor.create_model(Kind)
Kind.objects.create(app_label="a", model="b")
print(as_result([Kind.objects.all(), Kind.objects.values_list("model", named=True), gettext_lazy("Paid")]))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "[[{'id': 1, 'app_label': 'a', 'model': 'b'}], [{'model': 'b'}], 'Paid']\n"
