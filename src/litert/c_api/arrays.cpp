// The arrays that hold a tensor's sizes and scales.

#include "litert/c_api/reporter.h"
#include "litert/c_api/tensor.h"

namespace junco::litert {
namespace {

using FloatArray = TfLiteArray<float>;

template <typename T>
TfLiteArray<T>* create_array(int size) {
  return size < 0 ? nullptr : Reporter().or_null([&] { return tflite::new_c_array<T>(size); });
}

template <typename T>
TfLiteArray<T>* copy_array(const TfLiteArray<T>* array) {
  return array ? Reporter().or_null([&] { return tflite::c_array_of<T>(array->span()); }) : nullptr;
}

}  // namespace

TFLITE_C_API TfLiteIntArray* TfLiteIntArrayCreate(int size) { return create_array<int>(size); }
TFLITE_C_API TfLiteIntArray* TfLiteIntArrayCopy(const TfLiteIntArray* array) { return copy_array(array); }
TFLITE_C_API void TfLiteIntArrayFree(TfLiteIntArray* array) { std::free(array); }
TFLITE_C_API size_t TfLiteIntArrayGetSizeInBytes(int size) { return sizeof(TfLiteIntArray) + sizeof(int) * size; }

TFLITE_C_API int TfLiteIntArrayEqualsArray(const TfLiteIntArray* array, int size, const int* values) {
  if (array == nullptr) return size == 0;
  return array->size == size && std::equal(array->data(), array->data() + size, values);
}

TFLITE_C_API int TfLiteIntArrayEqual(const TfLiteIntArray* first, const TfLiteIntArray* second) {
  return first && second ? std::ranges::equal(first->span(), second->span()) : first == second;
}

TFLITE_C_API FloatArray* TfLiteFloatArrayCreate(int size) { return create_array<float>(size); }
TFLITE_C_API FloatArray* TfLiteFloatArrayCopy(const FloatArray* array) { return copy_array(array); }
TFLITE_C_API void TfLiteFloatArrayFree(FloatArray* array) { std::free(array); }

}  // namespace junco::litert
