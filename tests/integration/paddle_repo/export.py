import paddle
from circle_net import build_network, read_settings


def main() -> None:
    settings = read_settings()
    network = build_network(settings)
    network.set_state_dict(paddle.load(f"{settings['Global.checkpoints']}.pdparams"))
    network.eval()
    points = paddle.static.InputSpec([None, 2], "float32")
    paddle.jit.save(network, f"{settings['Global.save_inference_dir']}/inference", input_spec=[points])


if __name__ == "__main__":
    main()
