import java.lang.management.ManagementFactory;

/** Spins in `leaf`, under `middle`: `java Hot MILLISECONDS`. */
public class Hot {
    static volatile double sink;

    static double leaf(int count) {
        double sum = 0;
        for (int i = 0; i < count; i++) sum += Math.sqrt(i);
        return sum;
    }

    static void middle() {
        for (int i = 0; i < 20; i++) sink += leaf(200);
    }

    static void run(long ms) {
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + ms * 1_000_000;
        while (threads.getCurrentThreadCpuTime() < end)
            for (int i = 0; i < 200; i++) middle();
    }

    public static void main(String[] args) throws InterruptedException {
        // Classes load and methods compile here, so that the worker does nothing but spin.
        run(100);
        Thread worker = new Thread(() -> run(Long.parseLong(args[0])), "worker");
        worker.start();
        System.out.println(ProcessHandle.current().pid() + " ready " + System.getProperty("own"));
        worker.join();
    }
}
