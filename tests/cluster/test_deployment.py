import json

import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from helpers import ROOT


def test_the_cluster_file_fits_rays_schema_and_opens_no_port():
    config = prepare_config(yaml.safe_load((ROOT / "ray_cluster.yaml").read_text()))
    validate_config(config)
    assert "0.0.0.0" not in json.dumps(config)
    head, gpu = config["available_node_types"]["head"], config["available_node_types"]["gpu"]
    assert ("GPU" in head["resources"], gpu["resources"]["GPU"], gpu["min_workers"]) == (False, 1, 0)
    for node in (head, gpu):
        (interface,) = node["node_config"]["NetworkInterfaces"]
        assert interface["Groups"]
        assert not interface["AssociatePublicIpAddress"]


def test_the_rayjob_names_the_ray_that_the_image_has():
    cluster = yaml.safe_load((ROOT / "deploy" / "rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
