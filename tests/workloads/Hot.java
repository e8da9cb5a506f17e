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
        Thread worker = new Thread(() -> {
            run(100);
            System.out.println(ProcessHandle.current().pid() + " ready " + System.getProperty("own"));
            run(Long.parseLong(args[0]));
        }, "worker");
        worker.start();
        worker.join();
    }
}
