"""The tools, in listing order. Muting an incident is a write, so it has no tool."""

from throttle_doctor.mcp_server.tools.audit import Audit
from throttle_doctor.mcp_server.tools.diagnose import Diagnose
from throttle_doctor.mcp_server.tools.explain import Explain
from throttle_doctor.mcp_server.tools.findings import ListIncidents, RankTables, ShowIncident
from throttle_doctor.mcp_server.tools.plan import Plan

TOOLS = (Diagnose, Explain, Audit, Plan, ListIncidents, ShowIncident, RankTables)
