// Arrays with an entry for every PE. Neighbours lie rows apart in them, so they ask for huge pages.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <new>
#include <vector>

namespace photomask {

constexpr size_t kCacheLine = 64;

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

template <class T>
struct HugePageAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    constexpr size_t kHugePage = 2 << 20;
    const size_t alignment = count * sizeof(T) >= kHugePage / 4 ? kHugePage : kCacheLine;
    const size_t bytes = round_up(count * sizeof(T), alignment);
    void* memory = std::aligned_alloc(alignment, bytes);
    if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, size_t) { std::free(memory); }
  bool operator==(const HugePageAllocator&) const = default;
};

template <class T>
using LargeArray = std::vector<T, HugePageAllocator<T>>;

}  // namespace photomask
