"""ViT-Base classifies a picture on the simulator."""

from images import Classifier, compare, picture

compare(Classifier("google/vit-base-patch16-224"), picture())
