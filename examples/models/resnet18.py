"""ResNet-18 classifies a picture on the simulator, in both memory formats."""

import torch
from images import Classifier, compare, picture

model = Classifier("microsoft/resnet-18")
compare(model, picture())
compare(model.to(memory_format=torch.channels_last), picture().to(memory_format=torch.channels_last))  # type: ignore[call-overload]
