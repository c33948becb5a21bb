from concurrent.futures import ThreadPoolExecutor

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from ouda_core import Fleet, HealthCollector


def scraped(watched):
    (registry := CollectorRegistry()).register(HealthCollector(watched))

    def scrape():
        families = text_string_to_metric_families(generate_latest(registry).decode())
        return {
            (each.name, *each.labels.values()): each.value for family in families for each in family.samples
        }

    return scrape


def test_a_scrape_has_the_health_of_that_moment(wrap, draw, feed):
    scrape = scraped(adapter := wrap())
    assert scrape()["ouda_alarm",] == 0
    assert ("ouda_served_accuracy",) not in scrape()
    feed(adapter, *draw(200, 1, shift=[9, 0, 0, 0, 0, 0]))
    found, health = scrape(), adapter.health()
    assert (found["ouda_samples_total",], found["ouda_labelled_total",], found["ouda_alarm",]) == (
        200,
        180,
        1,
    )
    assert (found["ouda_drift",], found["ouda_columns", "0"]) == (health.drift, health.columns["0"])
    assert (found["ouda_gain_interval", "low"], found["ouda_gain_interval", "high"]) == health.gain_interval
    assert found["ouda_class_shares", "dog"] == health.class_shares["dog"]
    assert (found["ouda_cause", "measuring"], found["ouda_cause", "classes"]) == (1, 0)


def test_a_fleet_gives_its_counts_and_its_worst_keys(wrap, draw):
    scrape, rows = scraped(fleet := Fleet(wrap(), max_in_memory=2)), draw(720, 1)[0]
    rows[11::12, 0] += 9
    fleet.step(rows, keys=np.arange(720) % 12)
    with ThreadPoolExecutor(1) as server:
        found = server.submit(scrape).result()
    assert [found[f"ouda_fleet_{name}",] for name in ("keys", "alarms", "samples_total")] == [12, 1, 720]
    assert (found["ouda_alarm", "11"], sum(key[0] == "ouda_alarm" for key in found)) == (1, 10)


def test_a_name_stays_text_and_may_come_later(wrap, draw):
    scrape, name = scraped(cameras := {7: wrap()}), 'door"} 1\nouda_alarm{key="\\'
    cameras[name] = cameras[7].fork()
    cameras[name].step(draw(5, 1)[0])
    counts = {key[1]: value for key, value in scrape().items() if key[0] == "ouda_samples_total"}
    assert counts == {"7": 0, name: 5}
