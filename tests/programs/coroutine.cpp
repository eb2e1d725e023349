// Wide vectors, one of them indexed at run time, live across a coroutine's suspensions.
#include <coroutine>
#include <cstdio>

typedef int Row __attribute__((ext_vector_type(600), aligned(4)));

struct Numbers {
  struct promise_type {
    int value;
    Numbers get_return_object() { return {Handle::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) { value = next; return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  using Handle = std::coroutine_handle<promise_type>;
  Handle handle;
};

Numbers sums(const Row *step, int at) {
  Row total = *step;
  for (int n = 0; n < 4; n++) {
    total = total * 3 + *step;
    total[at + n] = n;
    co_yield __builtin_reduce_add(total) + total[at + 7];
  }
}

int main(int count, char **) {
  static Row step;
  for (int i = 0; i < 600; i++) step[i] = i;
  Numbers one = sums(&step, count), other = sums(&step, count + 50);
  for (int n = 0; n < 8; n++) {
    auto handle = (n % 2 ? one : other).handle;
    handle.resume();
    std::printf("%d\n", handle.promise().value);
  }
}
