#include "stoker/cli/arguments.h"

#include "stoker/base/text.h"
#include "stoker/generation/beam_search.h"

namespace stoker::cli {
namespace {

constexpr auto kOverridesHelp =
    "Changes to the recipe, each written as key.path=value, such as train.batch_size=64. `stoker list key` shows the "
    "keys.";
constexpr auto kRecipeHelp =
    "The recipe: a YAML file, the name of a built-in recipe (see `stoker list`), or the folder of an earlier run.";
constexpr auto kRunHelp = "The folder of a run. Given the folder of a sweep, its best trial is used.";
constexpr auto kCheckpointHelp =
    "The checkpoint to use: last, best:METRIC, average:N (the mean of the last N) or a path. The default is the best "
    "one by the first metric of checkpoint.best, or else the newest.";

/// Returns a validator that accepts numbers from `low` to `high`. Its error message says that the value must be `rule`.
CLI::Validator number_check(const std::string& rule, double low, double high = HUGE_VAL) {
  return {[=](const std::string& text) {
            const std::optional<double> number = parse_number(text);
            return number && *number >= low && *number <= high ? "" : fmt::format("must be {}; got {}", rule, text);
          },
          ""};
}

CLI::Validator at_least(int low) { return number_check(fmt::format("a number of at least {}", low), low); }
CLI::Validator above_zero() { return number_check("a number above 0", std::numeric_limits<double>::min()); }
CLI::Validator in_range(double low, double high) {
  return number_check(fmt::format("a number from {} to {}", low, high), low, high);
}

/// Declares the argument and the flags that `predict` and `chat` share. `max_tokens` is the default of its flag.
void declare_model(CLI::App& parser, ModelArguments& model, int max_tokens) {
  parser
      .add_option("run", model.folder,
                  std::string(kRunHelp) + " It may also be an export, a PEFT adapter or hf://ORG/NAME.")
      ->required();
  parser.add_option("--checkpoint", model.checkpoint, kCheckpointHelp)->type_name("WHICH");
  parser
      .add_option("--device", model.device,
                  "Where the model runs: cpu, cuda or cuda:N. The default is a GPU if there is one.")
      ->type_name("DEVICE");
  parser
      .add_option("--max-tokens", model.options.max_tokens,
                  fmt::format("The most tokens in a language model's answer. The default is {}.", max_tokens))
      ->check(in_range(1, 1 << 20))
      ->type_name("N");
  parser
      .add_option(
          "--temperature", model.options.temperature,
          "How randomly a language model chooses its tokens, such as 0.7. The default is 0, which always takes the "
          "most probable one.")
      ->check(in_range(0, 100))
      ->type_name("T");
  parser
      .add_option(
          "--top-p", model.options.top_p,
          "Draw only from the most probable tokens that together have this probability, such as 0.9. With it, the "
          "default temperature is 1.")
      ->check(in_range(0, 1))
      ->type_name("P");
  parser.add_option("--seed", model.options.seed, "The seed of those draws. The default is 0.")
      ->check(at_least(0))
      ->type_name("S");
  parser
      .add_option("--system", model.options.system,
                  "A chat model's system message. The default is that of its chat template.")
      ->type_name("TEXT");
}

}  // namespace

CLI::App* declare(CLI::App& app, TrainCommand& command) {
  CLI::App* parser = app.add_subcommand("train", "Start a training run, or continue one that was stopped.");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser
      ->add_option("--out", command.out,
                   "The folder for the run's checkpoints, metrics and log. The default is runs/NAME-HASH.")
      ->type_name("RUN");
  parser->add_flag("--fresh", command.fresh,
                   "Start from step 0 even if the folder already has a run. The old run is renamed, not deleted.");
  parser
      ->add_option("--from", command.from,
                   "Start a new run from the weights, optimizer state and step of this checkpoint or run.")
      ->type_name("CHECKPOINT");
  parser
      ->add_option(
          "--stop-at", command.stop_at,
          "Save and stop at this point, such as '2 epochs', '500 steps' or 25%. The learning-rate schedule does "
          "not change, so the run can be continued later.")
      ->check([](const std::string& text) { return text.empty() ? "it must be a duration, but it is empty" : ""; })
      ->type_name("DURATION");
  parser
      ->add_flag("--cooldown", command.cooldown,
                 "After stopping, pass through the rest of the learning-rate schedule in 25% more steps, and print the "
                 "validation metrics. Those steps are not saved.")
      ->needs("--stop-at");
  parser
      ->add_option("--max-restarts", command.max_restarts,
                   "After a failure, restart from the newest checkpoint up to N times. The default is 0.")
      ->check(at_least(0))
      ->type_name("N");
  parser
      ->add_option("--hosts", command.hosts,
                   "Spread the ranks (processes) over these hosts, which are separated by commas and reached by ssh.")
      ->type_name("A,B");
  parser->add_flag("--profile", command.profile,
                   "Record the timing of the first steps in the run's trace.json, which Perfetto can open.");
  parser->footer(R"(
Train a built-in recipe. The same command continues it after Ctrl-C:
stoker train quickstart
Change the learning rate, and choose the run's folder:
stoker train quickstart optimizer.lr=0.05 --out runs/first
Train your own recipe on four ranks, and pause after one epoch:
stoker train recipe.yaml parallel.data=4 --stop-at '1 epoch')");
  return parser;
}

CLI::App* declare(CLI::App& app, EvalCommand& command) {
  CLI::App* parser = app.add_subcommand("eval", "Measure the loss and the metrics of a trained model.");
  parser->add_option("run", command.folder, kRunHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  CLI::Option* split_option =
      parser
          ->add_option("--split", command.split,
                       "The part of the run's data to evaluate on: train, eval or test. The default is eval.")
          ->type_name("SPLIT");
  parser
      ->add_option("--data", command.data,
                   "Evaluate on all of this labelled file or folder instead of the run's data. For translation, give "
                   "the flag twice: first the sources, then the targets.")
      ->allow_extra_args(false)
      ->excludes(split_option)
      ->type_name("PATH");
  parser->add_option("--checkpoint", command.checkpoint, kCheckpointHelp)->type_name("WHICH");
  parser->add_flag("--json", command.json, "Print the results as one JSON object.");
  parser->footer(R"(
Evaluate a run on its validation data:
stoker eval runs/first
Evaluate its newest checkpoint on the test split, for a script to read:
stoker eval runs/first --split test --checkpoint last --json
Evaluate it on other labelled data:
stoker eval runs/first --data new-photos)");
  return parser;
}

CLI::App* declare(CLI::App& app, ChatCommand& command) {
  CLI::App* parser = app.add_subcommand("chat", "Talk to a language model. Each line of input is one message.");
  declare_model(*parser, command, 1024);
  parser->footer(R"(
Talk to a model that you have fine-tuned:
stoker chat runs/mine
Talk to a model from the hub, with varied answers:
stoker chat hf://HuggingFaceTB/SmolLM2-135M-Instruct --temperature 0.7)");
  return parser;
}

CLI::App* declare(CLI::App& app, PredictCommand& command) {
  CLI::App* parser = app.add_subcommand("predict", "Apply a trained model to images, texts or tables.");
  declare_model(*parser, command, 256);
  parser->add_option(
      "inputs", command.inputs,
      "Text files, tables, images, folders of images or safetensors files. Without any, or for -, lines are read from "
      "standard input.");
  parser
      ->add_option("--text", command.columns,
                   "The name or number of the table column that holds the text. The default is the column that the "
                   "run was trained on. For sentence pairs, give the flag twice.")
      ->allow_extra_args(false)
      ->type_name("COLUMN");
  parser->add_option("--image", command.columns, "The name or number of the table column that holds the images' paths.")
      ->allow_extra_args(false)
      ->type_name("COLUMN");
  parser
      ->add_option("--root", command.root, "The folder that those paths start from. The default is the table's folder.")
      ->type_name("DIR");
  parser
      ->add_option("--encoding", command.encoding,
                   "The character encoding of the input, such as windows-1252. The default is the run's data.encoding "
                   "for files, and UTF-8 for standard input.")
      ->type_name("NAME");
  parser->add_option("--top-k", command.options.top_k, "Print the K most probable classes. The default is 1.")
      ->check(at_least(1))
      ->type_name("K");
  parser
      ->add_option("--beam", command.options.beam,
                   "The width of the beam search in translation; 1 is greedy search. The default is the run's "
                   "task.beam.")
      ->check(in_range(1, static_cast<double>(BeamSearchOptions::kWidestBeam)))
      ->type_name("N");
  parser
      ->add_option("--length-penalty", command.options.length_penalty,
                   "How strongly beam search favours longer translations, from 0 (not at all) to 10. The default is "
                   "the run's task.length_penalty.")
      ->check(in_range(0, 10))
      ->type_name("X");
  parser
      ->add_option("--out", command.out,
                   "For a safetensors file of inputs, write the model's outputs into this new safetensors file.")
      ->type_name("FILE");
  parser->add_flag("--json", command.json, "Print one JSON object for each line, row or image.");
  parser->footer(R"(
Classify every image in a folder, with the three most probable classes:
stoker predict runs/photos new-photos --top-k 3
Classify one column of a table:
stoker predict runs/reviews reviews.csv --text review --json
Translate a file line by line:
stoker predict runs/en-de --beam 4 < test.en > test.de
Have a language model answer each line:
stoker predict runs/mine questions.txt --max-tokens 100 --json)");
  return parser;
}

CLI::App* declare(CLI::App& app, ExportCommand& command) {
  CLI::App* parser = app.add_subcommand("export", "Write a model's weights for Python, llama.cpp or ONNX Runtime.");
  parser->add_option("run", command.folder, kRunHelp)->required();
  parser->add_option("dir", command.target, "The folder to write the weights and their configuration to.")->required();
  parser->add_option("--checkpoint", command.checkpoint, kCheckpointHelp)->type_name("WHICH");
  parser
      ->add_option(
          "--format", command.format,
          "transformers writes the whole model, with any adapters merged, and is the default. peft writes only "
          "the adapters. gguf writes a language model for llama.cpp. onnx writes a text encoder or an image model.")
      ->type_name("FORMAT");
  parser
      ->add_option("--type", command.type,
                   "The type of the weights: f32, f16, bf16, or for gguf q8_0. The default is f32.")
      ->type_name("TYPE");
  parser->footer(R"(
Write model.safetensors and config.json to the folder exported:
stoker export runs/first exported
Export the mean of the last two checkpoints:
stoker export runs/first exported --checkpoint average:2
Write a classifier as deployed/model.onnx:
stoker export runs/first deployed --format onnx
Write a language model as mine/model.gguf, with 8-bit weights:
stoker export runs/mine mine --format gguf --type q8_0)");
  return parser;
}

CLI::App* declare(CLI::App& app, SummaryCommand& command) {
  CLI::App* parser = app.add_subcommand("summary", "Show a model's layers and the memory that training will need.");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_flag("--json", command.json, "Print the summary as one JSON object.");
  parser->footer(R"(
Show the layers, parameters, FLOPs and memory of a built-in recipe:
stoker summary quickstart
Check whether a larger batch fits in 2 GB:
stoker summary quickstart train.batch_size=1024 train.memory_limit=2GB)");
  return parser;
}

CLI::App* declare(CLI::App& app, PlanCommand& command) {
  CLI::App* parser = app.add_subcommand("plan", "Find the fastest parallel layouts that fit in memory.");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_option("--ranks", command.ranks, "The number of ranks (processes or GPUs) to plan for.")
      ->required()
      ->check(in_range(1, 1 << 20))
      ->type_name("N");
  parser->add_option("--memory", command.memory, "The memory that each rank has for tensors, such as 16GB.")
      ->required()
      ->type_name("SIZE");
  parser
      ->add_option("--gflops", command.gflops,
                   fmt::format("The compute speed of each rank, in GFLOP/s. The default is {:g}.", command.gflops))
      ->check(above_zero())
      ->type_name("X");
  parser
      ->add_option(
          "--bandwidth", command.bandwidth,
          fmt::format("The speed at which each rank sends data, in GB/s. The default is {:g}.", command.bandwidth))
      ->check(above_zero())
      ->type_name("X");
  parser
      ->add_option(
          "--latency", command.latency,
          fmt::format("The time that a small message takes, in microseconds. The default is {:g}.", command.latency))
      ->check(above_zero())
      ->type_name("MICROSECONDS");
  parser->add_option("--top", command.top, fmt::format("Show the N fastest layouts. The default is {}.", command.top))
      ->check(at_least(1))
      ->type_name("N");
  parser->add_flag("--json", command.json, "Print one JSON object for each layout that fits.");
  parser->footer(R"(
List the layouts for eight ranks with 16 GB each:
stoker plan recipe.yaml --ranks 8 --memory 16GB
Plan for fast GPUs with fast links:
stoker plan recipe.yaml --ranks 8 --memory 80GB --gflops 4e5 --bandwidth 200)");
  return parser;
}

CLI::App* declare(CLI::App& app, SweepCommand& command) {
  CLI::App* parser = app.add_subcommand("sweep", "Train many variants of a recipe, and rank them.");
  parser
      ->add_option("sweep", command.sweep,
                   "The sweep: a YAML file, or the name of a built-in sweep (see `stoker list sweep`).")
      ->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser
      ->add_option("--out", command.out,
                   "The folder for the sweep's trials, results and report. The default is runs/NAME-HASH.")
      ->type_name("DIR");
  parser->footer(R"(
Run every trial of a sweep. The same command continues it after Ctrl-C:
stoker sweep sweep.yaml --out runs/tuning
Try the sweep out with short trials:
stoker sweep sweep.yaml 'train.duration=20 steps')");
  return parser;
}

CLI::App* declare(CLI::App& app, FindLrCommand& command) {
  CLI::App* parser = app.add_subcommand("find-lr", "Try growing learning rates, draw the loss, and suggest a rate.");
  parser->add_option("recipe", command.recipe, kRecipeHelp)->required();
  parser->add_option("overrides", command.overrides, kOverridesHelp);
  parser->add_option("--from", command.test.from, "The first learning rate. The default is 1e-7.")->type_name("RATE");
  parser->add_option("--to", command.test.to, "The last learning rate. The default is 10.")->type_name("RATE");
  parser
      ->add_option("--steps", command.test.steps,
                   "The number of steps from the first rate to the last. The default is 100.")
      ->type_name("N")
      ->check(CLI::Range(10, 100'000));
  parser->add_flag("--json", command.json, "Print the curve and the suggestion as one JSON object.");
  parser->footer(R"(
Find a learning rate for your own table:
stoker find-lr text-finetune data.train=tickets.csv)");
  return parser;
}

CLI::App* declare(CLI::App& app, ReportCommand& command) {
  CLI::App* parser = app.add_subcommand("report", "Compare runs and sweeps on one HTML page.");
  parser->add_option("folders", command.folders, "The folders of the runs or sweeps to compare.")->required();
  parser
      ->add_option("--out", command.out,
                   "The HTML file to write. The default is report.html, in the given folder if there is only one, and "
                   "otherwise in the current folder.")
      ->type_name("FILE");
  parser->footer(R"(
Plot one run, in runs/first/report.html:
stoker report runs/first
Compare two runs:
stoker report runs/first runs/second --out comparison.html)");
  return parser;
}

CLI::App* declare(CLI::App& app, ListCommand& command) {
  CLI::App* parser = app.add_subcommand("list", "Show the built-in recipes, components and their options.");
  parser->add_option("kind", command.kind,
                     "What to list: recipe, sweep, key (the keys of a recipe), or a kind of component such as model "
                     "or optimizer. Without it, an overview is shown.");
  parser->add_option("name", command.name,
                     "The recipe, sweep or component to show in full. After key, the start of the keys to show.");
  parser->add_flag("--markdown", command.markdown, "Print all keys and components as a reference page in Markdown.");
  parser->footer(R"(
Show all recipes and components:
stoker list
Copy a built-in recipe, to edit it:
stoker list recipe quickstart > recipe.yaml
Show the options of one optimizer:
stoker list optimizer adamw
Show the keys under train:
stoker list key train)");
  return parser;
}

CLI::App* declare_completion(CLI::App& app, std::string& shell) {
  CLI::App* parser = app.add_subcommand("completion", "Print a script that sets up Tab completion in a shell.");
  parser->add_option("shell", shell, "The shell to write the script for: bash, zsh or fish.")->required();
  parser->footer(R"(
Turn completion on in fish:
stoker completion fish | source
Save the script for bash, and then source that file from ~/.bashrc:
stoker completion bash > ~/.stoker-completion.bash)");
  return parser;
}

}  // namespace stoker::cli
