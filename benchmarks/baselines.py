"""What lunglens's other features are set against: the peer's network, or the plain way."""

import io

import cv2
import numpy as np
import peer
import torch
import torchxrayvision as xrv
from PIL import Image
from pydicom import dcmread
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import show_cam_on_image
from skimage import exposure


def decode(paths: list[str]) -> None:
    """Only open each film, whole."""
    for path in paths:
        _pixels(path)


def explain(paths: list[str]) -> None:
    """The grad-cam package on the peer, and a picture at the film's size."""
    with GradCAM(peer.network, [peer.network.features[-2]]) as cam:
        for path in paths:
            film = xrv.utils.load_image(path)
            heat = cam(torch.from_numpy(peer.resize(peer.crop(film)))[None], None)[0]
            grey = (film[0, ..., None] + 1024) / 2048
            _save(show_cam_on_image(grey, cv2.resize(heat, film.shape[:0:-1])))


def prepare(paths: list[str]) -> None:
    """scikit-image's CLAHE alone, with no lung mask."""
    for path in paths:
        _save((255 * exposure.equalize_adapthist(_pixels(path))).astype(np.uint8))


def train(paths: list[str]) -> None:
    """The peer's forward and backward passes, with no augmentation, validation or export."""
    films = [peer.resize(peer.crop(xrv.utils.load_image(path))) for path in paths]
    peer.network(torch.from_numpy(np.stack(films))).sum().backward()


def _pixels(path: str) -> np.ndarray:
    is_dicom = path.endswith(".dcm")
    return dcmread(path).pixel_array if is_dicom else np.asarray(Image.open(path).convert("L"))


def _save(picture: np.ndarray) -> None:
    Image.fromarray(picture).save(io.BytesIO(), "PNG", compress_level=1)
