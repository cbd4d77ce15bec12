"""The field's data sets of photographs, which are published with lists or annotations beside the images."""

import re
from typing import ClassVar, Literal

from clsweep.data.settings.base import Download, FromFiles
from clsweep.settings import setting
from clsweep.store import stamps
from clsweep.store.origins import Part
from clsweep.store.walk import Entry

_VISDA = "http://csr.bu.edu/ftp/visda/2019/multi-source"
#: The lists come first, so that a fault shows before gigabytes have arrived.
_DOMAINNET_MD5 = {
    "domainnet/txt/clipart_train.txt": "b4349693a7f9c05c53955725c47ed6cb",
    "domainnet/txt/clipart_test.txt": "f5ddbcfd657a3acf9d0f7da10db22565",
    "domainnet/txt/infograph_train.txt": "379b50054f4ac2018dca4f89421b92d9",
    "domainnet/txt/infograph_test.txt": "779626b50869edffe8ea6941c3755c71",
    "domainnet/txt/painting_train.txt": "7db0e7ca73ad9982f6e1f7f3ef372c0a",
    "domainnet/txt/painting_test.txt": "232b35dc53f26d414686ae579e38d9b5",
    "domainnet/txt/quickdraw_train.txt": "b732ced3939ac8efdd8c0a889dca56cc",
    "domainnet/txt/quickdraw_test.txt": "c1a828fdfe216fb109f1c0083a252c6f",
    "domainnet/txt/real_train.txt": "8ebf02c2075fadd564705f0dc7cd6291",
    "domainnet/txt/real_test.txt": "6098816791c3ebed543c71ffa11b9054",
    "domainnet/txt/sketch_train.txt": "1233bd18aa9a8a200bf4cecf1c34ef3e",
    "domainnet/txt/sketch_test.txt": "d8a222e4672cfd585298aa14d02ea441",
    "groundtruth/clipart.zip": "cd0d8f2d77a4e181449b78ed62bccf1e",
    "infograph.zip": "720380b86f9e6ab4805bb38b6bd135f8",
    "groundtruth/painting.zip": "1ae32cdb4f98fe7ab5eb0a351768abfd",
    "quickdraw.zip": "bdc1b6f09f277da1a263389efe0c7a66",
    "real.zip": "dcc47055e8935767784b7162e7c7cca6",
    "sketch.zip": "658d8009644040ff7ce30bb2e820850f",
}
_DOMAINNET = tuple(Download(f"{_VISDA}/{path}", md5) for path, md5 in _DOMAINNET_MD5.items())
#: What the readers use beside images, with ImageNet's tar for each class. A log in the source does not count.
_ANNOTATIONS = re.compile(r"(images|\w+_(train|test|split|truth))\.txt|LOC_val_solution\.csv|\w+\.mat|n\d{8}\.tar")
_SIDE = "images are scaled and cropped to a square of this many pixels"


class Photographs(FromFiles):
    side: int = setting(256, _SIDE, ge=1, le=1024)

    view = 224 / 256
    #: The official archives, which may lie in the source's folder as they were downloaded.
    archives: ClassVar[tuple[str, ...]] = ()

    def stored_side(self) -> int:
        return self.side

    def _parts(self) -> dict[str, Part]:
        return {"source": Part(self.source, self._is_read)} if self.source else {}

    def _is_read(self, entry: Entry) -> bool:
        name = entry.parts[-1]
        is_published = name in self.archives or bool(_ANNOTATIONS.fullmatch(name))
        return stamps.is_data(entry) or (entry.kind == "file" and is_published)


class Cub200(Photographs):
    """CUB-200-2011: 11,788 photographs of 200 kinds of bird."""

    download = Download(
        "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz", "97eceeb196236b17998738112f37df78"
    )
    archives = ("CUB_200_2011.tgz",)
    usual_size = (200, 30, 29)


class StanfordCars(Photographs):
    """Stanford Cars: 16,185 photographs of 196 models of car. Needs a source."""

    archives = ("cars_train.tgz", "cars_test.tgz", "car_devkit.tgz", "car_ims.tgz")
    usual_size = (196, 42, 41)


class ImageNetA(Photographs):
    """ImageNet-A: 7,500 photographs of 200 ImageNet classes, chosen because classifiers get them wrong."""

    download = Download(
        "https://people.eecs.berkeley.edu/~hendrycks/imagenet-a.tar", "c3e55429088dc681f30d81f4726b6595"
    )
    archives = ("imagenet-a.tar",)
    usual_size = (200, 30, 8)


class ImageNet100(Photographs):
    """ImageNet-100: 100 ImageNet classes of about 1,300 training and 50 test images. Needs a source."""

    subset: Literal["auto", "seed_1993", "first"] = setting(
        "auto", "which 100 of ImageNet's 1,000 classes; auto is seed_1993, or all that a smaller source has"
    )

    archives = ("ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar", "ILSVRC2012_devkit_t12.tar.gz")
    usual_size = (100, 1300, 50)


class DomainNet(Photographs):
    """DomainNet: 345 classes in six domains, with about 410,000 training and 177,000 test images."""

    download, further_downloads = _DOMAINNET[0], _DOMAINNET[1:]
    usual_domains = ("clipart", "infograph", "painting", "quickdraw", "real", "sketch")
    archives = tuple(f"{domain}.zip" for domain in usual_domains)
    usual_size = (345, 1188, 512)


class Core50(Photographs):
    """CORe50: video frames of 50 objects in eleven settings, of which eight are for training and three for testing."""

    side: int = setting(128, _SIDE, ge=1, le=1024)

    download = Download(
        "http://bias.csr.unibo.it/maltoni/download/core50/core50_128x128.zip", "745f3373fed08d69343f1058ee559e13"
    )
    usual_domains = ("s1", "s2", "s4", "s5", "s6", "s8", "s9", "s11")
    archives = ("core50_128x128.zip",)
    usual_size = (50, 2398, 899)
    view = 1.0
