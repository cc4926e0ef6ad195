// usage: run_c_api THREADS < PATH_OF_MODEL
// Runs a model twice through the TensorFlow Lite C API, on the files input0, input1..., and writes output0, output1...
// The path comes on standard input, since Windows would convert an argument to its ANSI code page.

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

extern "C" {
using Reporter = void (*)(void*, const char*, va_list);
void* TfLiteModelCreateFromFileWithErrorReporter(const char*, Reporter, void*);
void TfLiteModelDelete(void*);
void* TfLiteInterpreterOptionsCreate();
void TfLiteInterpreterOptionsSetNumThreads(void*, int);
void TfLiteInterpreterOptionsDelete(void*);
void* TfLiteInterpreterCreate(const void*, const void*);
int TfLiteInterpreterAllocateTensors(void*);
int TfLiteInterpreterInvoke(void*);
int TfLiteInterpreterGetInputTensorCount(const void*);
int TfLiteInterpreterGetOutputTensorCount(const void*);
void* TfLiteInterpreterGetInputTensor(const void*, int);
const void* TfLiteInterpreterGetOutputTensor(const void*, int);
void TfLiteInterpreterDelete(void*);
size_t TfLiteTensorByteSize(const void*);
void* TfLiteTensorData(const void*);
}

namespace {

bool transfer(const void* tensor, bool is_output, int position) {
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(), is_output ? "output%d" : "input%d", position);
  std::FILE* file = std::fopen(name.data(), is_output ? "wb" : "rb");
  if (file == nullptr) return false;
  void* data = TfLiteTensorData(tensor);
  const size_t size = TfLiteTensorByteSize(tensor);
  const size_t done = is_output ? std::fwrite(data, 1, size, file) : std::fread(data, 1, size, file);
  return std::fclose(file) == 0 && done == size;
}

bool run(void* interpreter) {
  bool is_well = true;
  for (int position = 0; position < TfLiteInterpreterGetInputTensorCount(interpreter); ++position) {
    is_well = is_well && transfer(TfLiteInterpreterGetInputTensor(interpreter, position), false, position);
  }
  is_well = is_well && TfLiteInterpreterInvoke(interpreter) == 0;
  for (int position = 0; position < TfLiteInterpreterGetOutputTensorCount(interpreter); ++position) {
    is_well = is_well && transfer(TfLiteInterpreterGetOutputTensor(interpreter, position), true, position);
  }
  return is_well;
}

}  // namespace

int main(int count, char** arguments) {
  std::array<char, 4096> path{};
  if (count != 2 || std::fgets(path.data(), path.size(), stdin) == nullptr) return 2;
  const Reporter report = [](void*, const char* format, va_list values) { std::vfprintf(stderr, format, values); };
  void* model = TfLiteModelCreateFromFileWithErrorReporter(path.data(), report, nullptr);
  if (model == nullptr) return 1;
  void* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, static_cast<int>(std::strtol(arguments[1], nullptr, 10)));
  void* interpreter = TfLiteInterpreterCreate(model, options);
  const bool has_run = interpreter != nullptr && TfLiteInterpreterAllocateTensors(interpreter) == 0 &&
                       run(interpreter) && run(interpreter);
  TfLiteInterpreterDelete(interpreter);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  return has_run ? 0 : 1;
}
