"""Runs fleet.sql with ClickHouse's embedded engine."""

from pathlib import Path

from chdb.session import Session

with Session() as session:
    for statement in Path("fleet.sql").read_text().split(";\n"):
        if statement.strip():
            print(session.query(statement, "TabSeparatedWithNames"), end="")
