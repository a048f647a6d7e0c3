import argparse

import numpy
from paddle import inference


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("use_gpu", "enable_mkldnn", "precision", "rec_model_dir", "image_dir"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("cpu_threads", "rec_batch_num"):
        parser.add_argument(f"--{name}", type=int, required=True)
    options = parser.parse_args()
    if (options.use_gpu, options.enable_mkldnn, options.precision) != ("False", "False", "fp32"):
        parser.error("this model runs only on the CPU, in fp32, without MKL-DNN")

    config = inference.Config(options.rec_model_dir, "inference")
    config.disable_gpu()
    config.disable_mkldnn()
    config.set_cpu_math_library_num_threads(options.cpu_threads)
    predictor = inference.create_predictor(config)
    source = predictor.get_input_handle(predictor.get_input_names()[0])
    points = numpy.loadtxt(options.image_dir, delimiter=",", dtype="float32")
    labels: list[int] = []
    for start in range(0, len(points), options.rec_batch_num):
        source.copy_from_cpu(points[start : start + options.rec_batch_num])
        predictor.run()
        labels += predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().argmax(axis=1).tolist()
    print(f"inside={labels}")


if __name__ == "__main__":
    main()
