"""Value function revision (Bloch and Laird 2012): an agent that refines its own rules."""

from verve_py.revision.agent import RevisingAgent
from verve_py.revision.criteria import Survey, Verdict, register_criterion
from verve_py.revision.rule import Rule
from verve_py.revision.settings import RevisionSettings

__all__ = ["RevisingAgent", "RevisionSettings", "Rule", "Survey", "Verdict", "register_criterion"]
