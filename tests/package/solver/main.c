#include <glia/glia.h>

#include <stdio.h>

int main(void) {
  const float weights[] = {1, 2, 3}, x[] = {10, 20};
  float y = 0;
  const glia_array input = {.data = x, .dtype = GLIA_FLOAT32, .samples = 1, .width = 2};
  const glia_array output = {.data = &y, .dtype = GLIA_FLOAT32, .samples = 1, .width = 1};
  glia_model* model = NULL;
  if (glia_create("data.inputs = ['a', 'b']\nmodel.layers = [{ type = 'linear', out = 1 }]",
                  &model) ||
      glia_set_parameters(model, weights, GLIA_FLOAT32, 3) ||
      glia_predict(model, &input, 1, &output, 1)) {
    fprintf(stderr, "%s\n", glia_last_error());
  }
  glia_free(model);
  return y == 53 ? 0 : 1;
}
