"""query-fleet.py [FILE [NAME=VALUE...]]: runs fleet.sql or FILE with ClickHouse's embedded engine."""

import sys
from pathlib import Path

from chdb.session import Session

queries = Path(sys.argv[1] if len(sys.argv) > 1 else "fleet.sql")
parameters = dict(word.split("=", 1) for word in sys.argv[2:])
with Session() as session:
    for statement in queries.read_text().split(";\n"):
        if statement.strip():
            print(session.query(statement, "TabSeparatedWithNames", params=parameters), end="")
