from gateway.config import Config
from gateway.operations import control
from gateway.store.connect import open_store
from gateway.store.learning import experiments
from tests.harness import Gateway, eventually, system_of


def test_an_operators_actions_change_what_a_running_gateway_sends(tmp_path, upstream):
    upstream.answer, config = system_of, Config(data=tmp_path / "causeway-data")
    with Gateway(tmp_path, upstream.url) as gateway, open_store(config) as store:

        def sent():
            return gateway.ask("Hi", "Help.", route="shop").parse().choices[0].message.content

        eventually(lambda: sent() and experiments.find(store, "shop"))
        variant = control.add_variant(store, config, "shop", "Be brief.")
        control.pin(store, config, "shop", variant.id)
        eventually(lambda: sent() == "Help.\n\nBe brief.")
        control.pause(store, config, "shop")
        eventually(lambda: {sent() for _ in range(5)} == {"Help."})
