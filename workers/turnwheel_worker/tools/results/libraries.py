"""What data libraries and database drivers return, as built-in values. None of them is imported.

Each reader takes one step, such as from a table to its rows. What it gives is read again.
"""

import dataclasses
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from turnwheel_worker.plumbing.credentials import REDACTED, names_a_secret

Reader: TypeAlias = Callable[[Any], Any]

#: Methods by which a class offers itself as data, best first.
_EXPORTS = ("to_dicts", "to_pylist", "as_py", "tolist", "to_list", "to_dict", "as_dict", "_asdict")


def known_reader(kind: type) -> Reader | None:
    """The reader for a class that is known by name, or for a subclass of one."""
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((_BY_CLASS[name] for name in names if name in _BY_CLASS), None)


def shaped_reader(kind: type) -> Reader | None:
    """The reader for any other class whose attributes say what it holds."""
    if hasattr(kind, "__mapper__"):
        return _sqlalchemy_object
    if dataclasses.is_dataclass(kind):
        return _attributes(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return _attributes(field.name for field in kind.__attrs_attrs__)
    if hasattr(kind, "__struct_fields__"):
        return _attributes(kind.__struct_fields__)
    if hasattr(kind, "fetchall") and not hasattr(kind, "keys"):
        return _cursor
    if export := next((name for name in _EXPORTS if hasattr(kind, name)), None):
        return lambda value: getattr(value, export)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        return lambda row: {key: row[key] for key in list(row.keys())}
    return None


def named(names: Iterable[Any], values: Iterable[Any]) -> dict[Any, Any]:
    return dict(zip(_distinct(names), values, strict=True))


def _distinct(names: Iterable[Any]) -> list[Any]:
    """A join may have two columns called `id`. The second becomes `id_2`."""
    taken: dict[Any, None] = {}
    for name in names:
        free, number = name, 1
        while free in taken:
            number += 1
            free = f"{name}_{number}"
        taken[free] = None
    return list(taken)


def _records(columns: Iterable[Any], rows: Iterable[Iterable[Any]]) -> list[dict[Any, Any]]:
    names = _distinct(columns)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _attributes(names: Iterable[str]) -> Reader:
    listed = list(names)
    return lambda value: {name: getattr(value, name) for name in listed}


def _named_tuple(row: Any) -> Any:
    return named(row._fields, row)


def _cursor(cursor: Any) -> Any:
    if cursor.description is None:  # The statement was not a query.
        return {"rowcount": cursor.rowcount}
    rows = cursor.fetchall()
    if rows and isinstance(rows[0], tuple):
        return _records((column[0] for column in cursor.description), rows)
    return rows


def _numpy(array: Any) -> Any:
    kind = array.dtype.kind
    if names := array.dtype.names:
        return list(array) if array.ndim else {name: array[name] for name in names}
    # `tolist` gives nanoseconds as bare integers, and a short float with digits that it never had.
    if kind in "Mm" and array.dtype.name.endswith("[ns]"):
        return array.astype(f"{kind}8[us]").tolist()
    if kind == "f" and array.dtype.itemsize != 8:
        return array.astype(str).astype(float).tolist()
    return array.tolist()


def _counts_from_zero(index: Any) -> bool:
    """Whether a pandas index says nothing that the order of the rows does not."""
    return index.names == [None] and index.dtype.kind in "iu" and list(index) == list(range(len(index)))


def _pandas_column(column: Any) -> Iterable[Any]:
    # Iterating a column widens a short float, as `tolist` does.
    return _numpy(column.to_numpy()) if str(column.dtype) in ("float16", "float32") else column  # type: ignore[no-any-return]


def _pandas_frame(frame: Any) -> Any:
    names = list(frame.columns)
    columns = [_pandas_column(column) for _, column in frame.items()]
    if not _counts_from_zero(index := frame.index):
        names[:0] = ["index" if name is None else name for name in index.names]
        columns[:0] = map(index.get_level_values, range(index.nlevels))
    return _records(names, zip(*columns, strict=True))


def _pandas_series(series: Any) -> Any:
    if _counts_from_zero(series.index):
        return list(_pandas_column(series))
    if series.index.nlevels == 1 and series.index.is_unique:
        return named(series.index, _pandas_column(series))
    return series.to_frame("value" if series.name is None else series.name)


def _without_secrets(columns: dict[str, Any]) -> dict[str, Any]:
    """Whoever returns a whole object has not chosen its columns."""
    return {
        name: REDACTED if isinstance(value, str | bytes) and value and names_a_secret(name) else value
        for name, value in columns.items()
    }


def mapped(read_model: Reader) -> Reader:
    """For a Pydantic model that is a SQLAlchemy object too, as SQLModel's are."""

    def read(instance: Any) -> Any:
        _sqlalchemy_object(instance)  # After a commit it is empty, until its columns are asked for.
        return _without_secrets(read_model(instance))

    return read


def _sqlalchemy_object(instance: Any) -> Any:
    # Columns only: following relationships could load the whole database.
    columns = list(instance.__mapper__.column_attrs.keys())
    return _without_secrets({name: getattr(instance, name) for name in columns})


def _sqlalchemy_result(result: Any) -> Any:
    return result.all() if getattr(result, "returns_rows", True) else {"rowcount": result.rowcount}


def _django_object(instance: Any) -> Any:
    # As `QuerySet.values` names them. A field that was deferred is not fetched.
    loaded = vars(instance)
    columns = (field.attname for field in instance._meta.concrete_fields)
    return _without_secrets({name: loaded[name] for name in columns if name in loaded})


def _range(span: Any) -> Any:
    return {"lower": span.lower, "upper": span.upper, "bounds": span.bounds}


def _pillow_image(image: Any) -> bytes:
    # Whatever its mode, TIFF holds it, and is converted like any other.
    format = "PNG" if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF"
    image.save(file := io.BytesIO(), format, exif=image.getexif())
    return file.getvalue()


def _figure(figure: Any) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
    return file.getvalue()


def _all(reader: Reader, *names: str) -> Iterator[tuple[str, Reader]]:
    return ((name, reader) for name in names)


# By top-level package and class name, as libraries move their classes between modules.
_BY_CLASS: Mapping[str, Reader] = dict(
    [
        *_all(_numpy, "numpy.ndarray", "numpy.generic"),
        *_all(lambda _: None, "pandas.NAType", "pandas.NaTType", "numpy.MaskedConstant"),
        ("pandas.DataFrame", _pandas_frame),
        ("pandas.Series", _pandas_series),
        ("polars.LazyFrame", lambda frame: frame.collect()),
        ("sqlite3.Row", lambda row: named(row.keys(), row)),
        ("pyodbc.Row", lambda row: named((column[0] for column in row.cursor_description), row)),
        *_all(_named_tuple, "sqlalchemy.Row", "django.Row", "pandas.Pandas", "cassandra.Row"),
        *_all(_named_tuple, "psycopg.Row", "psycopg2.Record"),
        ("psycopg2.DictRow", lambda row: dict(row.items())),
        *_all(_sqlalchemy_result, "sqlalchemy.Result", "sqlalchemy.FilterResult", "sqlalchemy.Query"),
        ("django.Model", _django_object),
        *_all(list, "django.QuerySet", "django.RawQuerySet"),
        ("django.BaseManager", lambda manager: manager.all()),
        *_all(_range, "psycopg.Range", "sqlalchemy.Range"),
        ("types.SimpleNamespace", vars),
        *_all(lambda file: file.getvalue(), "_io.BytesIO", "_io.StringIO"),
        ("PIL.Image", _pillow_image),
        ("matplotlib.Figure", _figure),
        *_all(str, "bson.ObjectId", "bson.Decimal128", "pandas.Period", "pandas.Interval"),
        *_all(str, "django.Promise", "django.FieldFile", "collections.UserString", "zoneinfo.ZoneInfo"),
        *_all(str, "numpy.dtype", "pandas.ExtensionDtype", "polars.DataType", "pyarrow.DataType"),
        *_all(str, "httpx.URL", "yarl.URL", "shapely.BaseGeometry"),
    ]
)
