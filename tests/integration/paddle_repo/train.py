import paddle
from circle_net import build_network, read_settings


def main() -> None:
    settings = read_settings()
    paddle.set_device("gpu" if settings["Global.use_gpu"] == "True" else "cpu")
    paddle.seed(0)
    network = build_network(settings)
    optimizer = paddle.optimizer.Adam(settings["learning_rate"], parameters=network.parameters())
    for _ in range(int(settings["Global.epoch_num"])):
        points = paddle.randn([int(settings["Train.loader.batch_size_per_card"]), 2])
        inside = (paddle.linalg.norm(points, axis=1) < 1.2).astype("int64")
        loss = paddle.nn.functional.cross_entropy(network(points), inside)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    print(f"loss={float(loss):.4f}")
    paddle.save(network.state_dict(), f"{settings['Global.save_model_dir']}/latest.pdparams")


if __name__ == "__main__":
    main()
