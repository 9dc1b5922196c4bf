from tests.store.opinions import traffic
from tests.services import run_absa


def test_counts_equal_a_recount_of_the_topic(make_site):
    site = make_site()
    site.send(traffic(1, 3000, posts=2000))
    site.start()
    site.wait_for_recount()
    site.send(traffic(2, 3000, posts=4000))
    site.wait_for_recount()
    assert site.report().problems == []
    print(run_absa("rebuild", "--config", site.config))
    print(run_absa("report", "--config", site.config).stdout)
    site.send(traffic(3, 3000, posts=4000))
    site.wait_for_recount()
