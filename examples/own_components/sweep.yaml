base: recipe.yaml
grid: {task.gamma: [0, 2]}
rank_by: confidence
