from .graph_observation import GraphObservation as GraphObservation
from .mapping_env import ACTIONS as ACTIONS
from .mapping_env import MappingEnv as MappingEnv
