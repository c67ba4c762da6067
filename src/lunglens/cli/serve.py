"""`lunglens serve`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from lunglens.cli.options import ModelFolder, Prevalence, needs

MB = 10**6


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="For the viewer and the API.")] = 8000,
    dicom_port: Annotated[
        int | None, Option(min=0, max=65535, help="Also receive films by DICOM, as on 11112.")
    ] = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="All state; else ~/.local/share/lunglens.")
    ] = None,
    model_folder: ModelFolder = None,
    prevalence: Prevalence = None,
    send_to: Annotated[
        str | None, Option(metavar="TITLE@HOST:PORT", help="Where DICOM results go.")
    ] = None,
    ae_title: Annotated[str, Option(metavar="TITLE", help="This node's AE title.")] = "LUNGLENS",
    settle: Annotated[
        float, Option(min=0, metavar="SECONDS", help='Quiet time before "not analysed" is sent.')
    ] = 30,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Beyond loopback it needs TLS.")
    ] = "127.0.0.1",
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="A PEM certificate.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its PEM key.")] = None,
    behind_proxy: Annotated[
        bool, Option("--behind-proxy", help="State that a proxy provides TLS.")
    ] = False,
    dicom_host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Where DICOM listens; else on --host.")
    ] = None,
    dicom_allow: Annotated[
        list[str] | None, Option(metavar="TITLE[@ADDRESS]", help="A DICOM caller. Repeatable.")
    ] = None,
    plain_dicom: Annotated[
        bool, Option("--plain-dicom", help="State that a proxy or tunnel provides DICOM's TLS.")
    ] = False,
    send_ca: Annotated[
        Path | None, Option(metavar="FILE", help="Send over TLS, trusting this PEM certificate.")
    ] = None,
    keep_days: Annotated[
        int | None, Option(min=0, max=36_500, help="Delete older studies; 0 keeps them all.")
    ] = None,
    max_upload: Annotated[int, Option(min=1, metavar="MB", help="The largest request.")] = 100,
    keep_free: Annotated[
        int, Option(min=0, metavar="MB", help="Refuse films that would leave less disk.")
    ] = 200,
) -> None:
    """Run the viewer, the HTTP API and a DICOM node, on one worklist."""
    from lunglens.service.pacs import peers
    from lunglens.service.settings import Settings

    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    settings = Settings(
        data_dir=data_dir or home / "lunglens",
        host=host,
        port=port,
        token=os.environ.pop("LUNGLENS_TOKEN", "").strip() or None,  # decoders need not have it
        tls_cert=tls_cert,
        tls_key=tls_key,
        behind_proxy=behind_proxy,
        max_upload=max_upload * MB,
        keep_free=keep_free * MB,
        keep_days=keep_days,
        dicom_host=host if dicom_host is None else dicom_host,
        dicom_port=dicom_port,
        plain_dicom=plain_dicom,
        ae_title=peers.ae_title(ae_title),
        callers=tuple(map(peers.Caller.parse, dicom_allow or ())),
        destination=peers.Destination.parse(send_to) if send_to else None,
        send_ca=send_ca,
        settle=settle,
    )
    with needs("serve"):
        from lunglens.model.model import load_model
        from lunglens.service import server

    server.serve(settings, load_model(model_folder, prevalence))
