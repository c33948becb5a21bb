"""The public API."""

from .adapter import Adapter as Adapter
from .classifier import AdaptiveClassifier as AdaptiveClassifier
from .experiments.run import run as run
from .fleet import Fleet as Fleet
from .inputs.images import read_image as read_image
from .interfaces.backbone import Backbone as Backbone
from .interfaces.backbone import Preprocessing as Preprocessing
from .interfaces.batches import Answer as Answer
from .interfaces.batches import Embedded as Embedded
from .interfaces.batches import Reference as Reference
from .interfaces.dataset import Dataset as Dataset
from .interfaces.dataset import InputSpec as InputSpec
from .interfaces.dataset import Samples as Samples
from .interfaces.discrepancy import Discrepancy as Discrepancy
from .interfaces.facts import Facts as Facts
from .interfaces.finding import Finding as Finding
from .interfaces.method import Aligner as Aligner
from .interfaces.method import Memory as Memory
from .interfaces.method import Notice as Notice
from .interfaces.model import Layer as Layer
from .interfaces.model import Model as Model
from .interfaces.state import Stateful as Stateful
from .interfaces.stream import Delivery as Delivery
from .interfaces.stream import Stream as Stream
from .interfaces.stream import TargetLayout as TargetLayout
from .interfaces.validator import Candidate as Candidate
from .interfaces.validator import Validator as Validator
from .keyed.health import FleetHealth as FleetHealth
from .metrics import HealthCollector as HealthCollector
from .networks.network import Network as Network
from .registry.hooks import Entry as Entry
from .registry.hooks import hookimpl as hookimpl
from .serving.health import Health as Health
from .serving.reply import Reply as Reply
from .support.errors import UserError as UserError
from .toolkit.decay import decayed as decayed
from .toolkit.neighbours import NeighbourIndex as NeighbourIndex

__version__: str
