"""Runs the real handlers on a virtual clock with generated traffic and faults, and checks their outputs.

- plan.py: the inputs of one run
- plan_generator.py: generates a plan from a seed
- traffic.py: the monitored tables
- capacity.py: one scope's capacity and auto scaling
- faults.py: fault injection, and the delays that each fault permits
- aws/: fake AWS services, configured from the templates
- runner.py: executes a plan
- oracle.py: the outages that actually occurred
- notifications.py: parses the delivered emails and events
- pager.py: delivers the events to a pager
- invariants/: the properties that every run must satisfy
- seed_check.py: runs and checks one seed
- scenario.py: runs a hand-written plan in a test
- violation_report.py: formats a violation with its timeline
"""
