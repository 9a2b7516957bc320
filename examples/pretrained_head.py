"""The posterior of a pretrained ResNet's last layer, which tells shirts from T-shirts.

It needs `pip install timm`, and downloads the model (Wightman et al. 2021) and Fashion-MNIST (Xiao,
Rasul and Vollgraf 2017).
"""

import timm
import torch
from scipy.special import expit
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torchvision.datasets import FashionMNIST
from torchvision.transforms.functional import normalize, resize

import ergodica as eg

T_SHIRT, SHIRT, ROWS, PRIOR_SCALE = 0, 6, 2000, 0.1


def shirts(pixels, labels):
    """The first shirts and T-shirts as the ResNet takes them, and which are the shirts."""
    pixels, labels = torch.as_tensor(pixels), torch.as_tensor(labels)
    rows = torch.where((labels == T_SHIRT) | (labels == SHIRT))[0][:ROWS]
    images = resize(pixels[rows, None] / 255, [64, 64]).expand(-1, 3, -1, -1)
    return normalize(images, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD), labels[rows] == SHIRT


def pretrained():
    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=1)


def sample_head(resnet, x, y):
    model = eg.from_torch(resnet, "bernoulli", PRIOR_SCALE, only="fc")
    return model, eg.sample(model, (x, y))


def main():
    training, test = (FashionMNIST("data", train, download=True) for train in (True, False))
    resnet = pretrained()
    model, fit = sample_head(resnet, *shirts(training.data, training.targets))
    print(fit.verdict)

    x, y = shirts(test.data, test.targets)
    chances = expit(fit.predict(model.forward, x)[..., 0])  # (chain, draw, image)
    mean, sd = chances.mean((0, 1)), chances.std((0, 1))
    print(f"Right on {((mean > 0.5) == y.numpy()).mean():.1%} of the test images.")
    print(
        f"The least certain is a shirt with probability {mean[sd.argmax()]:.2f} ± {sd.max():.2f}."
    )

    resnet.load_state_dict(model.state_dict(fit))  # one draw, as an ordinary module


if __name__ == "__main__":
    main()
