// Runs collar.ino for 10 s, with the glitch that the argument names from 4 s to 4.5 s. micros() wraps within that.
#include "collar.ino"

int main(int, char **arguments) {
  const std::string chosen = arguments[1];
  const uint64_t start_us = now_us = (1ULL << 32) - 4200000;
  bool struck = false;
  resetSensor();
  setup();
  for (; now_us < start_us + 10000000; now_us += 50) {
    bool due = now_us > start_us + 4000000;
    glitch = due && now_us < start_us + 4500000 ? chosen : "";
    if (due && !struck) {
      struck = true;
      if (chosen == "stuck bus") pulses_to_free = 7;
      if (chosen == "brown-out") resetSensor();
      if (chosen == "stall") delay(300);
    }
    loop();
  }
}
